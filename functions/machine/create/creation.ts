import type { Machine } from '../../../kube/kinds/machine.ts';
import { Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { attemptOf, doubtUntil, hasOwnAttempt } from '../../../kube/rules/create-attempt.ts';
import { isBeingCreated, isRestored, phaseOf } from '../../../kube/rules/machine-state.ts';
import { hasFinalizer, isDeleting } from '../../../kube/rules/metadata.ts';
import { DriverError, hasCode, InProgress } from '../../../providers/errors.ts';
import { Cloud } from '../../runtime/cloud/cloud.ts';
import { settled } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { claim, markRestored } from '../claim.ts';
import { measureDuration } from '../metrics.ts';
import { requireCloud, requireUserData } from '../preconditions.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { handleOf, resume } from '../slow-calls.ts';
import { report } from '../status.ts';
import { acquireToken } from './bootstrap-token.ts';
import { type Creation, create } from './create-vm.ts';
import { awaitProgress, awaitToken, deadlineOf, recordFailure } from './failures.ts';
import { record, storeVm } from './record-vm.ts';
import { rejectCopy } from './reject-copy.ts';
import { fillUserData, needsToken } from './user-data.ts';

/** A step gives the outcome that ends the creation for this pass, or nothing to let the next step run. */
const steps: readonly ((creation: Creation) => Promise<Progress | undefined>)[] = [
  find,
  rejectCopy,
  create,
  record,
  initialize,
];

export async function ensureVm(scope: MachineScope): Promise<Progress | undefined> {
  if (!needsVm(scope.machine)) return;
  const cloud = await requireCloud(scope);
  const userData = requireUserData(cloud);
  if (!hasFinalizer(scope.machine, Finalizer.manager) || isRestored(scope.machine)) await claim(scope, markRestored);
  if (isDeleting(scope.machine)) return;
  const deadline = await deadlineOf(scope);
  // A machine that may have a VM is asked after in any case, and an overdue one must be able to fail.
  const isUntried = !attemptOf(scope.machine) && !scope.machine.spec?.providerID;
  if (isUntried && scope.pass.clock.now() < (deadline ?? 0)) await cloud.awaitTurn(scope.machine);
  return prepare(scope, cloud, userData, deadline).then(runSteps, (error) => awaitToken(scope, error, deadline));
}

/** A failed machine is on its way out, as far as the autoscaler is concerned, so it gets no VM any more. */
function needsVm(machine: Machine): boolean {
  const phase = phaseOf(machine);
  return isBeingCreated(machine) || (!machine.spec?.providerID && phase !== 'Failed' && phase !== 'Terminating');
}

async function prepare(
  scope: MachineScope,
  cloud: Cloud,
  userData: Buffer,
  deadline: number | undefined,
): Promise<Creation> {
  const { pass, machine } = scope;
  // An overdue machine is only asked after, and must be able to fail while its target is out of reach.
  const mayCreate =
    !(isRestored(machine) && machine.spec?.providerID) && (deadline === undefined || pass.clock.now() < deadline);
  const token =
    pass.cluster.target && mayCreate && needsToken(userData)
      ? await acquireToken(pass, pass.cluster.target, machine)
      : undefined;
  const bootstrapToken = token && `${token.id}.${token.secret}`;
  const filled = fillUserData(userData, machine.metadata.name, bootstrapToken);
  // All that is secret in the filled data. The class's own copy is searched once for all its machines.
  const confidential = { userData, bootstrapToken: Buffer.from(bootstrapToken ?? '') };
  return {
    scope,
    mayCreate,
    startedAt: pass.clock.now(),
    isInitialized: false,
    tokenReceipt: token?.receipt,
    cloud: new Cloud(pass, cloud.machineClass, { ...cloud.secret, userData: filled }, confidential),
  };
}

async function runSteps(creation: Creation): Promise<Progress> {
  for (const step of steps) {
    const call = step === initialize ? 'initialize' : 'create';
    const outcome = await step(creation).catch((error: unknown) => {
      if (error instanceof InProgress) return awaitProgress(creation.scope, call, error.waitMs);
      if (error instanceof DriverError) return recordFailure(creation.scope, call, error);
      throw error;
    });
    if (outcome) return outcome;
  }
  if (isBeingCreated(creation.scope.machine)) finish(creation.scope);
  return settled;
}

async function find(creation: Creation): Promise<undefined> {
  const { scope, cloud } = creation;
  const { machine } = scope;
  const isRecorded = Boolean(machine.spec?.providerID);
  // The create call itself says when its VM is whole. Only an overdue machine makes do with what there is.
  if (!isRecorded && creation.mayCreate && handleOf(machine, 'create') !== undefined) return;
  try {
    const vm = await cloud.status(machine);
    scope.vm = vm;
    if (vm.state !== 'gone') creation.vm = vm;
    creation.isInitialized =
      vm.state === 'gone' ? isRecorded : !vm.uninitialized && handleOf(machine, 'initialize') === undefined;
  } catch (error) {
    // A VM of our making that the cloud does not show yet has not been seen to be initialized either.
    if (hasCode(error, 'NotFound')) creation.isInitialized = isRecorded && !hasOwnAttempt(machine);
    // The sweep removes a duplicate only once its machine has a phase.
    else if (hasCode(error, 'OutOfRange') && isRestored(machine)) creation.isInitialized = true;
    else if (!hasCode(error, 'Unimplemented') && !(isRecorded && hasCode(error, 'Uninitialized'))) throw error;
  }
}

async function initialize(creation: Creation): Promise<Progress | undefined> {
  const { scope, cloud } = creation;
  if (creation.isInitialized || isDeleting(scope.machine)) return;
  const startedAt = scope.pass.clock.now();
  try {
    await storeVm(
      creation,
      await resume(scope, 'initialize', (handle) => cloud.initialize(scope.machine, handle)),
      'initialize',
    );
    measureDuration(scope, 'initialize', startedAt);
  } catch (error) {
    const traits = await cloud.traits();
    const mayBeHidden = traits.readLagMs > 0 && startedAt < doubtUntil(attemptOf(scope.machine), traits);
    if (hasCode(error, 'NotFound') && mayBeHidden) return awaitProgress(scope, 'initialize', retryDelay.short);
    if (!hasCode(error, 'Unimplemented')) throw error;
  }
  return undefined;
}

function finish(scope: MachineScope): void {
  const { clock } = scope.pass;
  const { target } = scope.pass.cluster;
  const description = 'VM created on cloud provider. Waiting for node registration';
  scope.stage(
    target
      ? report('Pending', { type: 'Create', state: 'Processing', description }, clock.now())
      : report('Available', { type: 'Create', state: 'Successful', description: 'The VM is ready' }, clock.now()),
  );
}
