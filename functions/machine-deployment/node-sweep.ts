/**
 * Marking a rollout's Nodes, and clearing them when it is complete. A sweep reads every machine and Node of the
 * deployment, so a note spaces the sweeps out; if it is lost, the cost is one sweep too many.
 */
import { isDeepStrictEqual } from 'node:util';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { createdAt, setAnnotation } from '../../kube/rules/metadata.ts';
import { expiryOf } from '../../kube/rules/preservation.ts';
import { isActive } from '../../kube/rules/replication.ts';
import { allInBatch, asKubeError, requeue } from '../machine-set/batch.ts';
import { failed, waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { applyMarks, isSelected, type Marks } from './node-marks.ts';
import { editNode, type OwnedMachine, readOwnedMachines, setNameOf } from './owned-machines.ts';
import { finishTransfers } from './ownership-transfer.ts';
import { revisionOf } from './revisions.ts';
import { isEmpty, oldSetsIn } from './rollout-state.ts';
import { type DeploymentScope, editSet, newSetOf, oldSetsOf, recheckIn, rolloutState } from './scope.ts';

const pause = { afterChange: 5 * second, otherwise: minute };
const noteLifetime = 24 * hour;
const restoreWindow = 10 * minute;

interface SweepNote {
  readonly rollout: string;
  readonly cleared: boolean;
  readonly at: number;
  /** Of the sets. A Node that joins changes its set's status. */
  readonly versions: string;
}

const noteName = ({ deployment }: DeploymentScope): string => `sweep/${deployment.metadata.uid}`;

function noteFor(scope: DeploymentScope, cleared: boolean): SweepNote {
  const newSet = newSetOf(scope);
  const rollout = `${newSet?.metadata.uid}/${newSet && revisionOf(newSet)}`;
  const versions = scope.sets.map(({ metadata }) => metadata.resourceVersion).join();
  return { rollout, cleared, at: scope.pass.clock.now(), versions };
}

async function lastSweep(scope: DeploymentScope): Promise<SweepNote | undefined> {
  const note: SweepNote | null = JSON.parse((await scope.pass.notes.get(noteName(scope))) ?? 'null');
  return note?.rollout === noteFor(scope, false).rollout ? note : undefined;
}

export function isRollingOut(scope: DeploymentScope): boolean {
  return !oldSetsIn(rolloutState(scope)).every(isEmpty);
}

/** Whether no Node or machine can still carry anything of a rollout. */
export async function isCleared(scope: DeploymentScope): Promise<boolean> {
  if (isRollingOut(scope)) return false;
  // Recreate marks Nodes before it makes a second set, so a change that is taken back leaves no other trace.
  const neverRolled =
    scope.deployment.spec?.strategy?.type !== 'Recreate' &&
    scope.sets.length === 1 &&
    scope.sets.every((set) => revisionOf(set) === 1);
  if (neverRolled) return true;
  const last = await lastSweep(scope);
  if (!last?.cleared) return false;
  // A backup may bring Machines after their deployment, and their Nodes still carry the marks of that time.
  const mayBeRestoring = last.at < createdAt(scope.deployment) + restoreWindow;
  return !mayBeRestoring || last.versions === noteFor(scope, true).versions;
}

/** A step that has read the machines anyway passes it in, and gets a sweep whether or not one is due. */
export async function markNodes(scope: DeploymentScope, owned?: readonly OwnedMachine[]): Promise<void> {
  if (!isRollingOut(scope)) return;
  const last = owned ? undefined : await lastSweep(scope);
  const next = noteFor(scope, false);
  if (last && !last.cleared) {
    const wait = last.at + (last.versions === next.versions ? pause.otherwise : pause.afterChange) - next.at;
    if (wait > 0) return recheckIn(scope, wait);
  }
  // Should this sweep fail half way, the note must not go on saying that there is nothing to clear.
  if (last?.cleared !== false) await scope.pass.notes.remove(noteName(scope));
  await sweep(scope, false, owned);
  recheckIn(scope, pause.otherwise);
}

export async function clearNodes(scope: DeploymentScope): Promise<void> {
  if (!(await isCleared(scope))) await sweep(scope, true);
}

/** Trouble with a Node never stops the rollout; the sweep is repeated instead. */
async function sweep(scope: DeploymentScope, complete: boolean, known?: readonly OwnedMachine[]): Promise<void> {
  const { pass, concerns } = scope;
  try {
    const owned = known ?? (await readOwnedMachines(scope));
    // The strategy may have been changed in the middle of an in-place update.
    if (!known) await finishTransfers(scope, owned);
    const marksFor = marksIn(scope, complete);
    const unmarked = owned.filter((member) => needs(member, marksFor(member)));
    const mark = (member: OwnedMachine): Promise<void> =>
      editNode(pass, member, (draft) => applyMarks(draft, marksFor(member)));
    // A worker that froze may mark Nodes after another has cleared them, so marking always voids the note.
    const voidNote = async (): Promise<unknown> =>
      !complete && unmarked.length > 0 && pass.notes.remove(noteName(scope));
    const left = await allInBatch(pass, unmarked, mark).finally(voidNote);
    if (left > 0) {
      concerns.push(
        requeue(pass, 'marking-nodes', "The rollout's taints and annotations are being brought up to date."),
      );
      return;
    }
    await annotateSets(scope, complete);
    // Only a later sweep can uncordon such a Node, so this one must not be noted as the last.
    const updating = complete && owned.find(({ node }) => isSelected(node))?.node;
    if (updating) {
      const message = `Node ${updating.metadata.name} is still selected for an in-place update, which is left to finish.`;
      concerns.push(waiting('in-place-update', message, pass.clock.now() + pause.otherwise));
      return;
    }
    await pass.notes.set(noteName(scope), JSON.stringify(noteFor(scope, complete)), noteLifetime);
  } catch (error) {
    const message = `Cannot update the rollout's marks on Nodes, and will try again: ${asKubeError(error).message}`;
    concerns.push(failed('node-marks', message, retryDelay.short));
  }
}

function marksIn(scope: DeploymentScope, complete: boolean): (member: OwnedMachine) => Marks {
  const { strategy } = rolloutState(scope);
  const newSetName = newSetOf(scope)?.metadata.name;
  const annotates = scope.pass.settings.autoscalerScaledownAnnotationDuringRollout;
  const disables = annotates && oldSetsOf(scope).some(isActive);
  return (member) => {
    // Preservation uses the same annotations, and removes them itself when it ends.
    const enables = annotates && complete && expiryOf(member.machine) === undefined;
    const scaleDown = disables ? 'disable' : enables ? 'enable' : undefined;
    return { strategy, isOld: setNameOf(member) !== newSetName, scaleDown };
  };
}

function needs({ node }: OwnedMachine, marks: Marks): boolean {
  if (!node) return false;
  const draft = { ...node, metadata: structuredClone(node.metadata), ...(node.spec && { spec: { ...node.spec } }) };
  applyMarks(draft, marks);
  return !isDeepStrictEqual(draft, node);
}

/** Upstream goes by this annotation to know whose Nodes are tainted, so it is kept true for a hand-back. */
async function annotateSets(scope: DeploymentScope, complete: boolean): Promise<void> {
  const { strategy, sets } = rolloutState(scope);
  for (const { name, isNew } of sets) {
    if (!isNew && (complete || strategy === 'Recreate')) continue;
    await editSet(scope, name, (draft) =>
      setAnnotation(draft, Annotation.preferNoSchedule, isNew ? undefined : 'True'),
    );
  }
}
