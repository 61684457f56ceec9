/** What somebody else must put right before a machine is worked on. Until then it is left as it is. */

import { modify } from '../../kube/client/modify.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { MachineClasses } from '../../kube/kinds/resources.ts';
import { Finalizer, Label, OwnAnnotation, targetSecret } from '../../kube/kinds/wire-keys.ts';
import { isForceDeleted } from '../../kube/rules/machine-state.ts';
import { addFinalizer, annotationOf, hasFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import { describeProblems, problemsOf } from '../../kube/rules/validation.ts';
import type { Waiting } from '../../queue/ports.ts';
import { readApiHealth } from '../runtime/api-health.ts';
import { secretNamesOf } from '../runtime/cloud/class-secrets.ts';
import { type Cloud, openCloud } from '../runtime/cloud/cloud.ts';
import { waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import type { MachineScope } from './scope.ts';

/** A cause whose end no event announces is looked at again soon. */
const preconditions = {
  invalid: { event: 'ValidationFailed', retryMs: retryDelay.long },
  'missing-class': { event: 'MachineClassMissing', retryMs: retryDelay.long },
  'unusable-class': { event: 'MachineClassUnusable', retryMs: retryDelay.short },
  'unknown-provider': { event: 'ProviderUnknown', retryMs: retryDelay.medium },
  'missing-user-data': { event: 'UserDataMissing', retryMs: retryDelay.short },
  'no-target': { event: 'TargetMissing', retryMs: retryDelay.short },
  'target-suspect': { event: 'TargetSuspect', retryMs: 30 * second },
  'vm-taken': { event: 'VmTaken', retryMs: 30 * second },
  'vm-not-found': { event: 'VmNotFound', retryMs: 30 * second },
  'api-freeze': { event: undefined, retryMs: 30 * second },
} as const;

export class UnmetPrecondition extends Error {
  override readonly name = 'UnmetPrecondition';
  readonly reason: keyof typeof preconditions;

  constructor(reason: keyof typeof preconditions, message: string) {
    super(message);
    this.reason = reason;
  }
}

export async function waitOut(
  { pass, machine }: MachineScope,
  { reason, message }: UnmetPrecondition,
): Promise<Waiting> {
  const { event, retryMs } = preconditions[reason];
  if (event && pass.previous?.message !== message) await pass.events.warn(machine, event, message);
  return waiting(reason, message, pass.clock.now() + retryMs);
}

export async function checkPreconditions(scope: MachineScope): Promise<undefined> {
  if ((await readApiHealth(scope.pass)).frozen && scope.pass.cluster.target) {
    const message = 'An API server of this cluster is unreachable. Only deletions go on until it is back.';
    throw new UnmetPrecondition('api-freeze', message);
  }
  const problems = describeProblems(problemsOf(scope.machine));
  if (problems) throw new UnmetPrecondition('invalid', `The machine is left alone while it is invalid: ${problems}`);
  await requireUsableClass(scope);
}

/** In any other cluster the machine's Node would seem to be missing, and its pods gone. */
export function requireTarget(scope: MachineScope): void {
  const { pass, machine } = scope;
  if (pass.cluster.target?.isFromSecret || annotationOf(machine, OwnAnnotation.ownTarget) === undefined) return;
  scope.target = undefined;
  if (isForceDeleted(machine)) return;
  throw new UnmetPrecondition(
    'no-target',
    `The Secret ${targetSecret.name}, which names this machine's cluster, is gone. Restore it, or remove the annotation ${OwnAnnotation.ownTarget} to use the default target.`,
  );
}

export function suspectTarget({ target }: MachineScope): UnmetPrecondition {
  const source = target?.isFromSecret ? `the Secret ${targetSecret.name}` : 'the flag --target-kubeconfig';
  return new UnmetPrecondition(
    'target-suspect',
    `The target ${target?.server} has none of the Nodes of this namespace's machines, so it may be the wrong cluster. No machine fails and none is deleted meanwhile. Mend ${source}, or, if the Nodes are really gone, give the Machines the label ${Label.forceDeletion}=True and delete them.`,
  );
}

export async function requireClass(scope: MachineScope): Promise<MachineClass> {
  const { pass, machine } = scope;
  const name = machine.spec?.class?.name ?? '';
  if (name) scope.machineClass ??= await pass.reuse(MachineClasses, { namespace: machine.metadata.namespace, name });
  if (scope.machineClass) return scope.machineClass;
  const next = isDeleting(machine) ? 'The VM can only be deleted' : 'The machine is worked on';
  throw new UnmetPrecondition('missing-class', `MachineClass "${name}" does not exist. ${next} once it does.`);
}

/** The finalizer on the class is what keeps it there for as long as the VM may have to be deleted. */
async function requireUsableClass(scope: MachineScope): Promise<void> {
  const found = await requireClass(scope);
  const kind = scope.machine.spec?.class?.kind;
  const machineClass =
    kind === MachineClasses.kind && !hasFinalizer(found, Finalizer.manager)
      ? await modify(scope.pass.cluster.control, MachineClasses, found, (draft) =>
          addFinalizer(draft, Finalizer.manager),
        )
      : found;
  const unusable = (why: string): UnmetPrecondition =>
    new UnmetPrecondition('unusable-class', `MachineClass ${found.metadata.name} cannot be used: ${why}.`);
  if (!machineClass || !hasFinalizer(machineClass, Finalizer.manager)) {
    throw unusable(kind === MachineClasses.kind ? 'it is being deleted' : `spec.class.kind must be MachineClass`);
  }
  const lacking = lackingInNodeTemplate(machineClass);
  if (lacking.length > 0) throw unusable(`its nodeTemplate lacks ${lacking.join(', ')}`);
}

function lackingInNodeTemplate({ nodeTemplate }: MachineClass): string[] {
  if (!nodeTemplate) return [];
  const resources = ['cpu', 'gpu', 'memory'].filter((name) => nodeTemplate.capacity?.[name] === undefined);
  const fields = (['instanceType', 'region', 'zone'] as const).filter((name) => !nodeTemplate[name]);
  return [...resources.map((name) => `capacity.${name}`), ...fields];
}

/** Were it to fail instead, the machine would be replaced in vain, and could not be deleted without the driver. */
export async function requireCloud(scope: MachineScope): Promise<Cloud> {
  const { pass, machine } = scope;
  const machineClass = await requireClass(scope);
  const { metadata, provider = '' } = machineClass;
  if (await pass.drivers(provider)) scope.cloud ??= await openCloud(pass, machineClass);
  if (scope.cloud) return scope.cloud;
  const next = isDeleting(machine) ? 'The VM can only be deleted' : 'The VM is created';
  throw new UnmetPrecondition(
    'unknown-provider',
    `MachineClass ${metadata.name} names the provider "${provider}". ${next} once --provider gives it a driver.`,
  );
}

export function requireUserData({ machineClass, secret }: Cloud): Buffer {
  if (secret.userData) return secret.userData;
  const { name, namespace } = machineClass.metadata;
  const names = secretNamesOf(machineClass);
  const cause =
    names.length === 0
      ? `MachineClass ${name} names no Secret in the namespace ${namespace}`
      : `MachineClass ${name} takes it from the Secret ${names.join(' or ')}, which is missing or lacks that key`;
  throw new UnmetPrecondition('missing-user-data', `The VM is created once there is userData: ${cause}.`);
}
