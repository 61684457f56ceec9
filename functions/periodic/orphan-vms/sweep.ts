/** The sweep of one namespace: VMs without a Machine are judged, and Nodes without one get a pass of their own. */
import { modify } from '../../../kube/client/modify.ts';
import { hour, second } from '../../../kube/kinds/duration.ts';
import { MachineClasses, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { type SparedVm, sparedVmsNote } from '../../../kube/rules/cluster-status.ts';
import { keyFor, parseKey } from '../../../kube/rules/key.ts';
import { nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { setAnnotation } from '../../../kube/rules/metadata.ts';
import { followerNote } from '../../../kube/rules/routing.ts';
import { isTransient } from '../../../providers/errors.ts';
import { isMarkedUnmanaged, needsPass } from '../../node/unclaimed.ts';
import { failed, gone, soonest, waiting } from '../../runtime/outcome.ts';
import type { Pass, Reconcile, TargetApi } from '../../runtime/pass.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { type Collection, collectOrphans } from './collect.ts';

export const sweepOrphanVms: Reconcile = async (pass) => {
  const { clock, settings } = pass;
  const { control, target } = pass.cluster;
  const classes = await control.list(MachineClasses, { namespace: pass.key.scope });
  const collection = await collectOrphans(pass, classes);
  await publishSpared(pass, collection);
  if (target) await wakeOddNodes(pass, target).catch((error) => classes.length > 0 && Promise.reject(error));
  if (classes.length === 0) return gone;

  const now = clock.now();
  const nextAt = now + Math.max(settings.machineSafetyOrphanVmsPeriod, second);
  const retries = collection.failures
    .filter(({ error }) => isTransient(error.code))
    .map(({ className, error }) =>
      failed('retry', `MachineClass ${className} could not be swept: ${error.message}`, retryDelay.medium),
    );
  const next =
    collection.lookAgainAt < nextAt
      ? waiting('orphan-recheck', 'Looks again at VMs that have no Machine.', collection.lookAgainAt)
      : waiting('orphan-sweep', 'Looks for VMs that have no Machine.', nextAt);
  return soonest(now, [next, ...retries]);
};

/** A class that could not be listed keeps what the last sweep found. */
async function publishSpared({ notes, key, settings }: Pass, { spared, failures }: Collection): Promise<void> {
  const note = sparedVmsNote(key.scope);
  const before: SparedVm[] = JSON.parse((await notes.get(note)) ?? '[]');
  const isUnswept = (vm: SparedVm): boolean =>
    failures.some(({ className }) => className === vm.className) &&
    !spared.some(({ providerID }) => providerID === vm.providerID);
  const all = [...spared, ...before.filter(isUnswept)];
  if (all.length > 0) await notes.set(note, JSON.stringify(all), settings.machineSafetyOrphanVmsPeriod + hour);
  else if (before.length > 0) await notes.remove(note);
}

/** Only a guess, from this namespace alone. A Node's own pass asks all that share the target. */
async function wakeOddNodes(pass: Pass, target: TargetApi): Promise<void> {
  const claimed = new Set<string | undefined>();
  for await (const machine of pass.cluster.control.scan(Machines, { namespace: pass.key.scope, metadataOnly: true })) {
    claimed.add(nodeNameOf(machine));
  }
  const odd: string[] = [];
  const reclaimed: string[] = [];
  for await (const node of target.scan(Nodes, { metadataOnly: true })) {
    const { name } = node.metadata;
    if (!claimed.has(name) && needsPass(node, pass.clock.now(), pass.settings)) odd.push(name);
    if (claimed.has(name) && isMarkedUnmanaged(node)) reclaimed.push(name);
  }
  for (const name of reclaimed) await manageAgain(pass, target, name);
  if (odd.length === 0) return;

  // Nodes that a neighbour's machines follow are for that neighbour's sweep.
  const followers = await pass.notes.getMany(odd.map((name) => followerNote(target.id, name)));
  const ours = odd.filter((_, index) => (parseKey(followers[index] ?? '') ?? pass.key).scope === pass.key.scope);
  await Promise.all(ours.map((name) => pass.wake(keyFor('Node', target.id, name))));
}

/** A Node that several machines claim is left alone. */
async function manageAgain(pass: Pass, target: TargetApi, name: string): Promise<void> {
  const node = (await pass.ownersOf(name)).length === 1 && (await target.get(Nodes, { name }));
  if (node) await modify(target, Nodes, node, (draft) => setAnnotation(draft, Annotation.notManaged, undefined));
}
