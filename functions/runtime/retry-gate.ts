/** Keeps wake-ups from repeating a machine's failing cloud call before its retry is due, unless its inputs have changed. */
import type { KubeObject } from '../../kube/kinds/meta.ts';
import { MachineClasses, Machines, Nodes, Secrets } from '../../kube/kinds/resources.ts';
import { Label, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { shortHash } from '../../kube/rules/digest.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import { isRetryPremature } from '../../queue/schedule.ts';
import { secretNamesOf } from './cloud/class-secrets.ts';
import type { Pass, Reconcile } from './pass.ts';

/** These say nothing about the inputs, and their delays are short. */
const passingFailures = ['conflict', 'lock-lost', 'api-error'];
const forcingLabels: string[] = [Label.forceDeletion, Label.forceDrain];
/** Each try writes these itself. */
const attemptNotes: string[] = [OwnAnnotation.createAttempt, OwnAnnotation.vmOperation];

/** The inputs are first read at the pass after a failure, so that a machine that does not fail costs no request. */
export function withRetryGate(reconcile: Reconcile): Reconcile {
  return async (pass) => {
    const { previous } = pass;
    const { reason = '', message = '', deadline, dueAt = 0 } = previous ?? {};
    if (previous?.state !== 'failed' || passingFailures.includes(reason)) return reconcile(pass);
    const inputs = await readInputs(pass);
    const now = pass.clock.now();
    if (isRetryPremature(previous, inputs, now)) {
      return { kind: 'failed', reason, message, retryMs: dueAt - now, deadline, inputs };
    }
    const outcome = await reconcile(pass);
    return outcome.kind === 'failed' ? { ...outcome, inputs } : outcome;
  };
}

async function readInputs({ key: { scope: namespace, name }, cluster, reuse }: Pass): Promise<string | undefined> {
  const machine = await cluster.control.get(Machines, { namespace, name });
  if (!machine) return undefined;
  const [className, nodeName] = [machine.spec?.class?.name, nodeNameOf(machine)];
  const machineClass = className ? await reuse(MachineClasses, { namespace, name: className }) : undefined;
  const secretNames = machineClass ? secretNamesOf(machineClass) : [];
  const secrets = await Promise.all(secretNames.map((name) => reuse(Secrets, { namespace, name })));
  // A forced deletion goes on without its target.
  const node = nodeName ? await cluster.target?.get(Nodes, { name: nodeName }).catch(() => undefined) : undefined;
  return shortHash(
    JSON.stringify([
      [machine, machineClass, node].map((object) => object && requestsOn(object)),
      secrets.map((secret) => secret?.metadata.resourceVersion),
      node?.status?.conditions?.map(({ type, status }) => [type, status]),
    ]),
  );
}

/** What is asked of an object. Other tools' labels and annotations are left out, as they may change all the time. */
function requestsOn({ metadata: { uid, generation, deletionTimestamp, labels, annotations } }: KubeObject): unknown[] {
  const isRequest = ([name]: [string, unknown]): boolean =>
    forcingLabels.includes(name) || (/\.sapcloud\.io(\/|$)/.test(name) && !attemptNotes.includes(name));
  return [
    uid,
    generation,
    deletionTimestamp,
    Object.entries({ ...labels, ...annotations })
      .filter(isRequest)
      .sort(),
  ];
}
