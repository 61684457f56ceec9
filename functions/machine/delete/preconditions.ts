/** What must be known, or be over, before a deletion does anything that cannot be undone. */
import { Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { hookPrefixes } from '../../../kube/rules/hook-annotations.ts';
import { keyOf } from '../../../kube/rules/key.ts';
import { hadJoined, isForceDeleted, nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { setAnnotation } from '../../../kube/rules/metadata.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { isReady } from '../../runtime/evidence.ts';
import { waiting } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { knownOutages, maxAge, readOutages } from '../health/outages.ts';
import { judgeVm, seemsWrongAccount } from '../health/vm-state.ts';
import { belongsToAnotherVm, readNamedNode } from '../node/own-node.ts';
import { findRival } from '../node/rivals.ts';
import { suspectTarget, UnmetPrecondition, waitOut } from '../preconditions.ts';
import type { MachineScope } from '../scope.ts';
import { handleOf } from '../slow-calls.ts';
import { type Deletion, leaveVm, unlessTargetIsLost } from './state.ts';

/** Reads the Node, and finds out whether it and the VM are this machine's to delete. */
export async function checkOwnership(deletion: Deletion): Promise<undefined> {
  const { scope } = deletion;
  const node = await unlessTargetIsLost(deletion, () => readNamedNode(scope));
  const rival = await findRival(scope, node);
  if (rival) await scope.pass.wake(keyOf(rival.machine));
  if (rival?.claims === 'vm') {
    const { namespace, name } = rival.machine.metadata;
    return leaveVm(deletion, `they belong to Machine ${namespace}/${name}`);
  }
  deletion.isNodeForeign =
    node !== undefined && (rival !== undefined || (await belongsToAnotherVm(scope.pass, node, scope.machine)));
  scope.node = deletion.isNodeForeign ? undefined : node;
  return undefined;
}

/** The provider would delete nothing, and the VM would run on with no Machine to lead anybody to it. */
export async function awaitRightAccount({ scope, isVmMissing }: Deletion): Promise<Waiting | undefined> {
  const { machine, node } = scope;
  if (!isVmMissing || !machine.spec?.providerID || !node || !isReady(node) || isForceDeleted(machine)) return;
  if (!(await seemsWrongAccount(scope))) return;
  await holdDrainTimeout(scope);
  const message = `The provider finds neither this VM nor any other of the cluster, although their Nodes are Ready. MachineClass ${machine.spec.class?.name} or its Secret may name the wrong account or region. Mend that, or give the Machine the label ${Label.forceDeletion}=True, which leaves a VM that is not found.`;
  return waitOut(scope, new UnmetPrecondition('vm-not-found', message));
}

export async function awaitPreDrainHooks({ scope }: Deletion): Promise<Waiting | undefined> {
  const wait = awaitHooks(scope, hookPrefixes.preDrain, 'The Node is drained');
  if (wait) await holdDrainTimeout(scope);
  return wait;
}

export async function awaitPreTerminateHooks({ scope }: Deletion): Promise<Waiting | undefined> {
  // This write comes before the VM's deletion in any case, and it brings news of a hook that was added meanwhile.
  await scope.save();
  const hasBegun = handleOf(scope.machine, 'delete') !== undefined;
  return hasBegun ? undefined : awaitHooks(scope, hookPrefixes.preTerminate, 'The VM is deleted');
}

/** The removal of a hook changes the Machine, which wakes it. */
function awaitHooks({ pass, machine }: MachineScope, prefix: string, then: string): Waiting | undefined {
  const hooks = Object.keys(machine.metadata.annotations ?? {}).filter((key) => key.startsWith(prefix));
  if (hooks.length === 0 || isForceDeleted(machine)) return undefined;
  const which = hooks.length === 1 ? `the hook ${hooks[0]} is` : `the hooks ${hooks.sort().join(', ')} are`;
  return waiting('deletion-hook', `${then} once ${which} removed.`, pass.clock.now() + retryDelay.long);
}

/** In the wrong cluster there is nothing to drain, and the VM would go with its pods still on it. */
export async function awaitTrustedTarget({ scope }: Deletion): Promise<Waiting | undefined> {
  const { machine, node, target } = scope;
  if (!target || node || isForceDeleted(machine) || !(machine.spec?.providerID || nodeNameOf(machine))) return;
  if ((await judgeVm(scope)) === 'gone') return;
  // An answer that says to wait need not be fresh.
  const toGoOn = hadJoined(machine) ? maxAge.destroying : maxAge.unjoined;
  const maxAgeMs = (await knownOutages(scope.pass)).isTargetSuspect ? maxAge.waiting : toGoOn;
  if (!(await readOutages(scope, maxAgeMs)).isTargetSuspect) return;
  await holdDrainTimeout(scope);
  return waitOut(scope, suspectTarget(scope));
}

/** The drain puts the time in its place when it begins. */
function holdDrainTimeout(scope: MachineScope): Promise<void> {
  return scope.edit((draft) => setAnnotation(draft, OwnAnnotation.drainStart, 'held'));
}
