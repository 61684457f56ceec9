import { closest, distance } from 'fastest-levenshtein';
import { explain, type ObjectReference } from '../../inspect/fleet/explanation.ts';
import type { Row } from '../../inspect/fleet/rows.ts';
import { MachineClasses, MachineDeployments, MachineSets } from '../../kube/kinds/resources.ts';
import { keyFor } from '../../kube/rules/key.ts';
import { parseReference, type Reference } from './reference.ts';
import { type InspectValues, type Sources, withSources } from './sources.ts';
import { print } from './terminal.ts';
import { whyText } from './why-text.ts';

const ownersAndClasses = [MachineClasses, MachineDeployments, MachineSets];
const keyOfObject = ({ kind, namespace, name }: ObjectReference): string => keyFor(kind, namespace, name);

export function showWhy(words: readonly string[], values: InspectValues): Promise<void> {
  const reference = parseReference(words);
  const scope = reference.namespace ? { namespace: reference.namespace, allNamespaces: false } : {};
  return withSources({ ...values, ...scope }, async (sources) => {
    const named = await sources.rows({ fieldSelector: `metadata.name=${reference.name}` });
    const present = reference.kinds.flatMap((kind) => named.filter((row) => row.kind === kind));
    const [object, ...namesakes] = present.length > 0 ? present : await remembered(reference, sources);
    if (!object) throw await notFound(reference, sources);

    const { namespace } = object;
    // A machine's story needs no list of its thousands of siblings.
    const rows =
      object.kind === 'Machine'
        ? [...named.filter(({ kind }) => kind === 'Machine'), ...(await sources.rows({ namespace }, ownersAndClasses))]
        : await sources.rows({ namespace });
    const [{ notices, ...surroundings }, history] = await Promise.all([
      sources.surroundings(
        rows.filter((row) => row.namespace === namespace),
        namespace,
      ),
      sources.history(keyOfObject(object)),
    ]);
    // One machine cannot tell how many are silent, and gives the shared failure as its own cause.
    const shown = notices.filter(({ title }) => object.kind !== 'Machine' || title !== 'Shared failure');
    print(
      { notices: shown, ...explain(object, { rows, ...surroundings, history, now: Date.now() }) },
      values.output,
      whyText,
    );
    for (const namesake of namesakes) console.error(`Also of that name: millwright why ${keyOfObject(namesake)}`);
  });
}

/** Objects of that name that are gone, but still have a history. */
async function remembered({ kinds, name }: Reference, sources: Sources): Promise<ObjectReference[]> {
  const namespaces = sources.namespace
    ? [sources.namespace]
    : new Set((await sources.rows({}, [MachineClasses])).map(({ namespace }) => namespace));
  const candidates = kinds.flatMap((kind) => [...namespaces].map((namespace) => ({ kind, namespace, name })));
  const histories = await Promise.all(candidates.map((each) => sources.history(keyOfObject(each))));
  return candidates.filter((_, index) => histories[index]?.length);
}

async function notFound({ kinds, name }: Reference, sources: Sources): Promise<Error> {
  const { namespace } = sources;
  const [rows, { pool, notices }] = await Promise.all([sources.rows(), sources.surroundings([], undefined)]);
  const what = kinds.length > 1 ? 'machine, set, deployment or class' : kinds[0];
  const where = namespace ? `in namespace ${namespace}` : 'in any namespace';
  const likely = likelyMeant(name, rows);
  const lines = [
    `there is no ${what} "${name}" ${where}${pool ? ', and none is remembered' : ''}.`,
    !pool && notices[0]?.text,
    likely && `Did you mean: millwright why ${keyOfObject(likely)}`,
    !likely && namespace && 'Name another namespace with -n, or look in all of them with -A.',
  ];
  return new Error(lines.filter(Boolean).join('\n'));
}

/** The machine behind a Node of that name, or else the object that a slip of the keyboard has missed. */
function likelyMeant(name: string, rows: readonly Row[]): Row | undefined {
  const behindNode = rows.find((row) => row.kind === 'Machine' && row.node === name);
  if (behindNode || rows.length === 0) return behindNode;
  const nearest = closest(
    name,
    rows.map((row) => row.name),
  );
  return distance(name, nearest) <= 3 ? rows.find((row) => row.name === nearest) : undefined;
}
