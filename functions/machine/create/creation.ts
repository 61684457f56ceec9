/** Brings a machine to exactly one initialized VM. Any pass can resume where another died. */
import { KubeError } from '../../../kube/client/errors.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Nodes } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation, Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { attemptOf, hasOpenAttempt, setAttempt, staleNodeDescription } from '../../../kube/rules/create-attempt.ts';
import { defaultPriority, isBeingCreated, nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import { annotationOf, createdAt, isDeleting, setAnnotation, setLabel } from '../../../kube/rules/metadata.ts';
import type { Vm, VmStatus } from '../../../providers/driver.ts';
import { Deferred, DriverError, hasCode } from '../../../providers/errors.ts';
import type { Failed } from '../../../queue/ports.ts';
import { Cloud } from '../../cloud/cloud.ts';
import { describeError } from '../../cloud/failures.ts';
import { failed, settled } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { measureDuration } from '../metrics.ts';
import { hasUsableNodeName, isStale } from '../node/own-node.ts';
import { retryAfter } from '../retry-policy.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { addAddresses, keepLastKnownState, report } from '../status.ts';
import { creationDeadline, describeCreationTimeout } from '../timeouts.ts';
import { acquireToken, isRace } from './bootstrap-token.ts';
import { type Creation, createVm, stampTarget } from './create-vm.ts';
import { fillUserData, needsToken } from './user-data.ts';

/** A failed machine is on its way out, as far as the autoscaler is concerned, so it gets no VM any more. */
export function needsCreation(machine: Machine): boolean {
  const phase = phaseOf(machine);
  return isBeingCreated(machine) || (!machine.spec?.providerID && phase !== 'Failed' && phase !== 'Terminating');
}

/** Ends early, with whatever was made recorded, if the machine turns out to be deleted. */
export async function createMachine(scope: MachineScope, cloud: Cloud, userData: Buffer): Promise<Progress> {
  const creation = await prepare(scope, cloud, userData).catch((error) => awaitToken(scope, error));
  if ('kind' in creation) return creation;
  let activity: 'create' | 'initialize' = 'create';
  try {
    const obtained = await obtainVm(creation);
    if ('kind' in obtained) return obtained;
    activity = 'initialize';
    if (obtained.uninitialized && !isDeleting(scope.machine)) await initialize(creation);
  } catch (error) {
    if (!(error instanceof DriverError)) throw error;
    return recordFailure(scope, activity, error);
  }
  if (isBeingCreated(scope.machine)) finish(scope);
  return settled;
}

function isOverdue({ machine, pass }: MachineScope): boolean {
  return isBeingCreated(machine) && pass.clock.now() >= creationDeadline(machine, pass.settings);
}

async function prepare(scope: MachineScope, cloud: Cloud, userData: Buffer): Promise<Creation> {
  const { pass, machine } = scope;
  // An overdue machine is only asked after, and must be able to fail while its target is out of reach.
  const mayCreate = !isOverdue(scope);
  const token =
    pass.cluster.target && mayCreate && needsToken(userData)
      ? await acquireToken(pass, pass.cluster.target, machine)
      : undefined;
  const filled = fillUserData(userData, machine.metadata.name, token && `${token.id}.${token.secret}`);
  const confidential = { rawUserData: userData, bootstrapToken: Buffer.from(token?.secret ?? '') };
  return {
    scope,
    mayCreate,
    tokenReceipt: token?.receipt,
    cloud: new Cloud(pass, cloud.machineClass, { ...cloud.secret, userData: filled }, confidential),
  };
}

/** Without the Event, a role that may not make tokens would show only as machines that time out. */
async function awaitToken({ pass, machine }: MachineScope, error: unknown): Promise<Failed> {
  if (!(error instanceof KubeError) || isRace(error)) throw error;
  const message = `The VM is created once its bootstrap token can be made: ${error.message}`;
  await pass.events.warn(machine, 'BootstrapTokenFailed', message);
  const deadline = isBeingCreated(machine) ? creationDeadline(machine, pass.settings) : undefined;
  return failed('retry', message, error.retryAfterMs ?? retryDelay.short, deadline);
}

/** Finds or makes the VM, and records it. */
async function obtainVm(creation: Creation): Promise<Progress | { readonly uninitialized: boolean }> {
  const { scope, cloud } = creation;
  const { machine, pass } = scope;
  const probedAt = pass.clock.now();
  const found = await probe(creation);
  if (typeof found === 'string' && machine.spec?.providerID) {
    // A VM of our making that the cloud does not show yet has not been seen to be initialized either.
    return { uninitialized: found === 'Unimplemented' || attemptOf(machine) !== undefined };
  }
  if (typeof found === 'string' && !creation.mayCreate) return failOverdue(scope);

  const vm = typeof found === 'string' ? await createVm(creation, probedAt) : found;
  if ('kind' in vm) return vm;
  if (pass.cluster.target && !hasUsableNodeName(vm)) {
    throw new DriverError('Internal', `the node name of VM ${vm.providerID} is empty, or not a valid label value`);
  }
  const isNew = hasOpenAttempt(scope.machine);
  if (isNew && (await meetsStaleNode(scope, vm))) return abandon(creation, vm);
  await record(creation, vm);
  if (isNew) measureDuration(scope, cloud.machineClass, 'create', createdAt(machine));
  return { uninitialized: typeof found === 'string' || found.uninitialized === true };
}

async function probe({ scope, cloud }: Creation): Promise<VmStatus | 'NotFound' | 'Unimplemented'> {
  const { machine } = scope;
  try {
    return await cloud.status(machine);
  } catch (error) {
    if (hasCode(error, 'NotFound', 'Unimplemented')) return error.code === 'NotFound' ? 'NotFound' : 'Unimplemented';
    const providerID = machine.spec?.providerID;
    if (!hasCode(error, 'Uninitialized') || !providerID) throw error;
    return { providerID, nodeName: nodeNameOf(machine) ?? '', uninitialized: true };
  }
}

async function meetsStaleNode({ pass, machine }: MachineScope, vm: Vm): Promise<boolean> {
  if (!pass.cluster.target || vm.nodeName === machine.metadata.name) return false;
  const node = await pass.cluster.target.get(Nodes, { name: vm.nodeName });
  return node !== undefined && isStale(node, machine, vm);
}

/** The new VM would take over another's Node, with its pods and labels. The machine fails first, so that it stays failed. */
async function abandon({ scope, cloud }: Creation, vm: Vm): Promise<Progress> {
  const { pass, machine } = scope;
  scope.stage(
    report('Failed', { type: 'Create', state: 'Failed', description: staleNodeDescription }, pass.clock.now()),
  );
  await scope.save();
  const message = `The new VM ${vm.providerID} would register as Node ${vm.nodeName}, which belongs to another VM, so it is given up.`;
  await pass.events.warn(machine, 'StaleNode', message);
  try {
    await cloud.delete({ ...machine, spec: { ...machine.spec, providerID: vm.providerID } });
  } catch (error) {
    if (!(error instanceof DriverError || error instanceof Deferred)) throw error;
    pass.log.warn({ providerID: vm.providerID, cause: error.message }, 'abandoned VM is left to the orphan sweep');
    return settled;
  }
  const attempt = attemptOf(scope.machine);
  await scope.edit((draft) => setAttempt(draft, attempt && { ...attempt, failed: true }));
  return settled;
}

/** Also for a machine that was deleted meanwhile: this is how its deletion learns of the VM and the Node. */
async function record({ scope, tokenReceipt }: Creation, vm: Vm): Promise<void> {
  const { pass } = scope;
  scope.stage(keepLastKnownState(vm.lastKnownState));
  if (!pass.cluster.target) scope.stage(addAddresses(vm));
  const nodeName = pass.cluster.target && hasUsableNodeName(vm) ? vm.nodeName : undefined;
  if (nodeName) await pass.followNode(nodeName);
  await scope.edit((draft) => {
    draft.spec = { ...draft.spec, providerID: vm.providerID };
    if (nodeName) setLabel(draft, Label.node, nodeName);
    if (!annotationOf(draft, Annotation.priority)) setAnnotation(draft, Annotation.priority, `${defaultPriority}`);
    setAnnotation(draft, OwnAnnotation.tokenReceipt, tokenReceipt);
    stampTarget(pass, draft);
  });
}

async function initialize(creation: Creation): Promise<void> {
  const { scope, cloud } = creation;
  const startedAt = scope.pass.clock.now();
  try {
    await record(creation, await cloud.initialize(scope.machine));
    measureDuration(scope, cloud.machineClass, 'initialize', startedAt);
  } catch (error) {
    if (!hasCode(error, 'Unimplemented')) throw error;
  }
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

/** The last error stays, since its code is how the autoscaler and Gardener learn why the machine failed. */
async function failOverdue(scope: MachineScope): Promise<Progress> {
  const { machine, pass } = scope;
  const { state, errorCode, description: lastError } = machine.status?.lastOperation ?? {};
  const timedOut = `No VM was created within ${describeCreationTimeout(machine, pass.settings)}.`;
  const description = state === 'Failed' ? `${timedOut} The last error: ${lastError}` : timedOut;
  scope.stage(report('Failed', { type: 'Create', state: 'Failed', description, errorCode }, pass.clock.now()));
  await scope.save();
  await pass.events.warn(machine, 'CreationTimedOut', description);
  return settled;
}

async function recordFailure(
  scope: MachineScope,
  activity: 'create' | 'initialize',
  error: DriverError,
): Promise<Progress> {
  const { machine, pass } = scope;
  const description =
    activity === 'create'
      ? `Cloud provider message - ${describeError(error)}`
      : `Provider error: ${describeError(error)}. Initialize VM Instance`;
  const overdue = isOverdue(scope);
  const phase = overdue ? 'Failed' : 'CrashLoopBackOff';
  const operation = { type: 'Create', state: 'Failed', errorCode: error.code, description } as const;
  scope.stage(keepLastKnownState(error.lastKnownState));
  scope.stage(report(isBeingCreated(machine) ? phase : undefined, operation, pass.clock.now()));
  if (await scope.save()) await pass.events.warn(machine, 'CreationFailed', description);
  if (overdue) return settled;

  const cause = `The provider could not ${activity} the VM (${error.code}): ${error.message}.`;
  const retryMs = retryAfter(activity, error, pass.settings);
  if (!isBeingCreated(machine)) return failed('retry', cause, retryMs);
  const deadline = creationDeadline(machine, pass.settings);
  return failed(
    'retry',
    `${cause} It is tried again until ${formatTime(deadline)}, when the machine fails.`,
    retryMs,
    deadline,
  );
}
