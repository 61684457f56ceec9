/** One pass over a Machine. It runs under the Machine's lock, which is all that keeps creation and deletion apart. */

import { KubeError } from '../../kube/client/errors.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines } from '../../kube/kinds/resources.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { isBeingCreated } from '../../kube/rules/machine-state.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { Deferred } from '../../providers/errors.ts';
import type { Outcome } from '../../queue/ports.ts';
import { gone, settled, soonest } from '../runtime/outcome.ts';
import type { Reconcile } from '../runtime/pass.ts';
import { claimMachine, protectTargetSecret } from './claim.ts';
import { ensureVm } from './create/creation.ts';
import { deleteMachine } from './delete/deletion.ts';
import { checkHealth } from './health/health.ts';
import { updateInPlace } from './node/in-place.ts';
import { readOwnNode } from './node/own-node.ts';
import { followNodeDeletion, syncNode } from './node/sync.ts';
import { checkPreconditions, requireTarget, UnmetPrecondition, waitOut } from './preconditions.ts';
import { applyPreservation, expiryAlarm } from './preservation/preservation.ts';
import { MachineScope, type Progress, type Step, Vanished } from './scope.ts';

/** For a machine that is not being deleted. Each step sees for itself whether it has anything to do. */
const steps: readonly Step[] = [
  checkPreconditions,
  protectTargetSecret,
  ensureVm,
  claimMachine,
  readOwnNode,
  followNodeDeletion,
  syncNode,
  updateInPlace,
  checkHealth,
  applyPreservation,
];

async function runSteps(scope: MachineScope): Promise<Outcome> {
  requireTarget(scope);
  const wasCreating = isBeingCreated(scope.machine) && !isDeleting(scope.machine);
  const outcomes: Progress[] = [];
  for (const step of steps) {
    // Any write may bring back the news that the machine has been deleted.
    if (!isDeleting(scope.machine)) outcomes.push((await step(scope)) ?? settled);
  }
  if (!isDeleting(scope.machine)) return soonest(scope.pass.clock.now(), outcomes);
  if (wasCreating) scope.pass.log.info({}, 'deletion was postponed until the creation ended');
  return deleteMachine(scope);
}

export const reconcileMachine: Reconcile = async (pass) => {
  const machine = await pass.cluster.control.get(Machines, { namespace: pass.key.scope, name: pass.key.name });
  if (!machine) return gone;
  const scope = new MachineScope(pass, machine);
  try {
    const outcome = await runSteps(scope).catch((error) => interrupted(scope, error));
    if (outcome.kind === 'gone') return outcome;
    await scope.save();
    if (hasSeveralVms(scope.stored) && !hasSeveralVms(machine))
      await pass.wake(periodicKey('OrphanVms', pass.key.scope));
    return { ...outcome, alarm: outcome.alarm ?? expiryAlarm(scope.machine, pass.clock.now()) };
  } catch (error) {
    if (error instanceof Vanished) return gone;
    throw error;
  }
};

/** What the pass had achieved before it was stopped is still worth saving. */
async function interrupted(scope: MachineScope, error: unknown): Promise<Outcome> {
  if (error instanceof UnmetPrecondition) return waitOut(scope, error);
  if (error instanceof Deferred || error instanceof KubeError) await scope.save();
  throw error;
}

function hasSeveralVms(machine: Machine): boolean {
  return machine.status?.lastOperation?.errorCode === 'OutOfRange';
}
