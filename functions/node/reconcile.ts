/** The pass of a Node that no Machine follows. A Node that has a machine is looked after by that machine's pass. */
import { modify } from '../../kube/client/modify.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { Nodes } from '../../kube/kinds/resources.ts';
import { Annotation, Finalizer } from '../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../kube/rules/key.ts';
import { nodeNameOf, nodeSelector } from '../../kube/rules/machine-state.ts';
import { hasFinalizer, isDeleting, removeFinalizer, setAnnotation } from '../../kube/rules/metadata.ts';
import { followerNote } from '../../kube/rules/routing.ts';
import type { Outcome } from '../../queue/ports.ts';
import { ConsentWithheld } from '../runtime/consent-gate.ts';
import { isReady } from '../runtime/evidence.ts';
import { machinesAnywhere } from '../runtime/machines-anywhere.ts';
import { gone, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile, TargetApi } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';
import { isMarkedUnmanaged, needsPass, oldFrom, vmDeletedNote } from './unclaimed.ts';

export const reconcileNode: Reconcile = async (pass) => {
  const { target } = pass.cluster;
  const { name } = pass.key;
  const follower = target && (await pass.notes.get(followerNote(target.id, name)));
  if (follower) await pass.wake(follower);
  const node = await target?.get(Nodes, { name });
  if (!target || !node) return gone;

  // A Node that is followed through another target gets a pass here at each of its events.
  const known = follower ? undefined : await pass.knownOwnerOf(name);
  const owners = known ? [known] : await pass.ownersOf(name);
  for (const machine of owners) await pass.wake(keyOf(machine));
  if (owners.length > 0) return gone;
  return release(pass, target, node).catch((error) => {
    if (!(error instanceof ConsentWithheld)) throw error;
    // A namespace that becomes active wakes only its own objects.
    return waiting('node-unclaimed', error.message, pass.clock.now() + retryDelay.long);
  });
};

/** That its Machine is missing is no reason to delete a Node: the Machine may be on its way to another control cluster. */
async function release(pass: Pass, target: TargetApi, node: Node): Promise<Outcome> {
  const { clock, settings } = pass;
  const hasLostItsVm = (await pass.notes.get(vmDeletedNote(node))) !== undefined;
  if (hasLostItsVm && isReady(node) && !isDeleting(node)) {
    return waiting(
      'node-unclaimed',
      'Its VM is deleted, so it goes once it is not Ready.',
      clock.now() + settings.pollPeriod,
    );
  }
  if (!hasLostItsVm && !needsPass(node, clock.now(), settings)) return gone;
  if (await isClaimedElsewhere(pass, node)) return gone;

  if (hasLostItsVm || isDeleting(node)) {
    // The finalizer goes last, since it is what brings another pass here if this one dies.
    const held = isDeleting(node) ? node : await target.deleteNode(node, { kind: 'vm-deleted' });
    if (held) await modify(target, Nodes, held, (draft) => removeFinalizer(draft, Finalizer.node));
    if (hasLostItsVm) pass.log.info({}, 'deleted a Node whose VM the sweep has deleted');
    return gone;
  }
  if (hasFinalizer(node, Finalizer.node) && !isMarkedUnmanaged(node) && clock.now() < oldFrom(node, settings)) {
    return waiting(
      'node-unclaimed',
      'No Machine claims this Node. If none comes, it is marked as not managed.',
      oldFrom(node, settings),
    );
  }
  await modify(target, Nodes, node, (draft) => {
    removeFinalizer(draft, Finalizer.node);
    if (!isMarkedUnmanaged(draft)) setAnnotation(draft, Annotation.notManaged, '1');
  });
  return gone;
}

/** Another controller may be at work in a namespace that we do not serve. */
async function isClaimedElsewhere(pass: Pass, { metadata }: Node): Promise<boolean> {
  const served = pass.settings.namespaces;
  if (!served) return false;
  const machines = await machinesAnywhere(pass, { labelSelector: nodeSelector(metadata.name) });
  return machines.some(
    (machine) => nodeNameOf(machine) === metadata.name && !served.includes(machine.metadata.namespace),
  );
}
