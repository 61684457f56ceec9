/** One pass over a Machine. It runs under the Machine's lock, which is all that keeps creation and deletion apart. */
import { KubeError } from '../../kube/client/errors.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines } from '../../kube/kinds/resources.ts';
import { Finalizer } from '../../kube/kinds/wire-keys.ts';
import { choreKey } from '../../kube/rules/key.ts';
import { hasFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import { Deferred } from '../../providers/errors.ts';
import { gone, settled, waiting } from '../../queue/outcome.ts';
import type { Outcome } from '../../queue/ports.ts';
import { readApiHealth } from '../runtime/api-health.ts';
import type { Reconcile } from '../runtime/pass.ts';
import { needsCreation } from './create/creation.ts';
import { deleteMachine } from './delete/deletion.ts';
import { Obstacle, requireTarget, waitOut } from './preconditions.ts';
import { expiryAlarm } from './preservation/preservation.ts';
import { Subject, Vanished } from './scope.ts';
import { keepUp } from './upkeep.ts';

const frozenRecheckMs = 30 * second;

export const reconcileMachine: Reconcile = async (pass) => {
  const machine = await pass.control.get(Machines, { namespace: pass.key.scope, name: pass.key.name });
  if (!machine) return gone;
  const subject = new Subject(pass, machine);
  try {
    const outcome = await work(subject).catch((error) => meet(subject, error));
    if (outcome.kind === 'gone') return outcome;
    await subject.save();
    if (hasSeveralVms(subject.stored) && !hasSeveralVms(machine))
      await pass.wake(choreKey('OrphanVms', pass.key.scope));
    return { ...outcome, alarm: outcome.alarm ?? expiryAlarm(subject.machine, pass.clock.now()) };
  } catch (error) {
    if (error instanceof Vanished) return gone;
    throw error;
  }
};

async function work(subject: Subject): Promise<Outcome> {
  const { pass } = subject;
  requireTarget(subject);
  if (!isDeleting(subject.machine)) {
    const { frozen, reachableSince } = await readApiHealth(pass);
    if (frozen && pass.target) {
      const message = 'An API server of this cluster is unreachable. Only deletions go on until it is back.';
      return waiting('api-freeze', message, pass.clock.now() + frozenRecheckMs);
    }
    const creating = needsCreation(subject.machine);
    const outcome = await keepUp(subject, reachableSince);
    // Any write may have brought back the news that the machine has been deleted.
    if (!isDeleting(subject.machine)) return outcome;
    if (creating) pass.log.info({}, 'deletion was postponed until the creation ended');
  }
  return hasFinalizer(subject.machine, Finalizer.manager) ? deleteMachine(subject) : settled;
}

/** What the pass had achieved before it was stopped is still worth saving. */
async function meet(subject: Subject, error: unknown): Promise<Outcome> {
  if (error instanceof Obstacle) return waitOut(subject, error);
  if (error instanceof Deferred || error instanceof KubeError) await subject.save();
  throw error;
}

function hasSeveralVms(machine: Machine): boolean {
  return machine.status?.lastOperation?.description?.includes('OutOfRange') ?? false;
}
