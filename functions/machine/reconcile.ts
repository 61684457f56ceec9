/** One pass over a Machine. It runs under the Machine's lock, which is all that keeps creation and deletion apart. */
import { KubeError } from '../../kube/client/errors.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines } from '../../kube/kinds/resources.ts';
import { Finalizer } from '../../kube/kinds/wire-keys.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { hasFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import { Deferred } from '../../providers/errors.ts';
import type { Outcome } from '../../queue/ports.ts';
import { readApiHealth } from '../runtime/api-health.ts';
import { gone, settled, waiting } from '../runtime/outcome.ts';
import type { Reconcile } from '../runtime/pass.ts';
import { needsCreation } from './create/creation.ts';
import { deleteMachine } from './delete/deletion.ts';
import { Obstacle, requireTarget, waitOut } from './preconditions.ts';
import { expiryAlarm } from './preservation/preservation.ts';
import { MachineScope, Vanished } from './scope.ts';
import { keepUp } from './upkeep.ts';

const frozenRecheckMs = 30 * second;

export const reconcileMachine: Reconcile = async (pass) => {
  const machine = await pass.cluster.control.get(Machines, { namespace: pass.key.scope, name: pass.key.name });
  if (!machine) return gone;
  const scope = new MachineScope(pass, machine);
  try {
    const outcome = await work(scope).catch((error) => meet(scope, error));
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

async function work(scope: MachineScope): Promise<Outcome> {
  const { pass } = scope;
  requireTarget(scope);
  if (!isDeleting(scope.machine)) {
    const { frozen, reachableSince } = await readApiHealth(pass);
    if (frozen && pass.cluster.target) {
      const message = 'An API server of this cluster is unreachable. Only deletions go on until it is back.';
      return waiting('api-freeze', message, pass.clock.now() + frozenRecheckMs);
    }
    const creating = needsCreation(scope.machine);
    const outcome = await keepUp(scope, reachableSince);
    // Any write may have brought back the news that the machine has been deleted.
    if (!isDeleting(scope.machine)) return outcome;
    if (creating) pass.log.info({}, 'deletion was postponed until the creation ended');
  }
  return hasFinalizer(scope.machine, Finalizer.manager) ? deleteMachine(scope) : settled;
}

/** What the pass had achieved before it was stopped is still worth saving. */
async function meet(scope: MachineScope, error: unknown): Promise<Outcome> {
  if (error instanceof Obstacle) return waitOut(scope, error);
  if (error instanceof Deferred || error instanceof KubeError) await scope.save();
  throw error;
}

function hasSeveralVms(machine: Machine): boolean {
  return machine.status?.lastOperation?.description?.includes('OutOfRange') ?? false;
}
