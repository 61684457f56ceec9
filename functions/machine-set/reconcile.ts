/** One pass over a MachineSet: count its machines from a consistent read, correct the count, and report. */
import { minute } from '../../kube/kinds/duration.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets } from '../../kube/kinds/resources.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import type { Outcome } from '../../queue/ports.ts';
import { failed, gone, soonest, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';
import { requeue } from './batch.ts';
import { createMissing } from './create.ts';
import { judgeOvershoot } from './freeze.ts';
import { claimMachines, noteKnownMachines } from './known-machines.ts';
import { cascades, ensureFinalizer, refuseInvalid, releaseFinalizer } from './lifecycle.ts';
import type { Removal } from './plan.ts';
import { preserveFailed, reportSpared } from './preserve.ts';
import { propagateTemplate } from './propagate.ts';
import { deleteMachines, removeUnwanted } from './remove.ts';
import { type Concern, machinesOf, type SetScope } from './scope.ts';
import { writeStatus } from './status.ts';

export const reconcileMachineSet: Reconcile = async (pass) => {
  const found = await pass.cluster.control.get(MachineSets, { namespace: pass.key.scope, name: pass.key.name });
  if (!found) return gone;
  if (isDeleting(found)) return tearDown(pass, found);
  const refusal = await refuseInvalid(pass, found);
  if (refusal) return refusal;

  const scope = await openScope(pass, await ensureFinalizer(pass, MachineSets, found));
  if (!scope) return startOver(pass);
  await judgeOvershoot(scope);
  await preserveFailed(scope);
  const current = (await removeUnwanted(scope)) && (await createMissing(scope));
  reportSpared(scope);
  await report(scope);
  if (!current) return startOver(pass);
  // Last, so that a machine which refuses the change holds up neither scaling nor status.
  await propagateTemplate(scope);
  return outcomeOf(scope);
};

async function tearDown(pass: Pass, set: MachineSet): Promise<Outcome> {
  if (!cascades(set)) return releaseFinalizer(pass, MachineSets, set);
  const scope = await openScope(pass, set);
  if (!scope) return startOver(pass);
  const live = machinesOf(scope).filter((machine) => !isDeleting(machine));
  const removals = live.map((machine): Removal => ({ machine, cause: 'set-deleted' }));
  await deleteMachines(scope, removals);
  if (scope.machines.size === 0) return releaseFinalizer(pass, MachineSets, set);

  await report(scope);
  const message = 'The set is being deleted, and goes once its machines have been drained and removed.';
  scope.concerns.push(waiting('machines-terminating', message, pass.clock.now() + retryDelay.long));
  return outcomeOf(scope);
}

async function openScope(pass: Pass, set: MachineSet): Promise<SetScope | undefined> {
  const claimed = await claimMachines(pass, set);
  if (!claimed) return undefined;
  const machines = new Map(claimed.map((machine) => [machine.metadata.name, machine]));
  return { pass, set, machines, nodes: new Map(), concerns: [] };
}

async function report(scope: SetScope): Promise<void> {
  await writeStatus(scope);
  await noteKnownMachines(scope.pass, scope.set, machinesOf(scope));
}

function outcomeOf({ pass, failure, concerns }: SetScope): Concern {
  if (!failure) return soonest(pass.clock.now(), concerns);
  if (failure.isCapped) {
    const capped = waiting('max-machines', `Cannot create machines: ${failure.message}.`, pass.clock.now() + minute);
    return soonest(pass.clock.now(), [capped, ...concerns]);
  }
  const verb = failure.reason === 'FailedCreate' ? 'create' : 'delete';
  const message = `Cannot ${verb} machines, and will try again: ${failure.message}`;
  return soonest(pass.clock.now(), [failed(`${verb}-refused`, message, retryDelay.short), ...concerns]);
}

function startOver(pass: Pass): Concern {
  return requeue(pass, 'set-changed', 'The set changed during the pass, so its machines are counted again.');
}
