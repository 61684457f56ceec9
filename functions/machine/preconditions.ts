/** What somebody else must put right before a machine is worked on. Until then it is left as it is. */
import { modify } from '../../kube/client/modify.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { MachineClasses } from '../../kube/kinds/resources.ts';
import { Finalizer, OwnAnnotation, targetSecret } from '../../kube/kinds/wire-keys.ts';
import { addFinalizer, annotationOf, hasFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import { describeProblems, problemsOf } from '../../kube/rules/validation.ts';
import type { Waiting } from '../../queue/ports.ts';
import { secretNamesOf } from '../cloud/class-secrets.ts';
import type { Cloud } from '../cloud/cloud.ts';
import { waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import type { MachineScope } from './scope.ts';

/** By the reason of the Event. What no event announces the end of is looked at again soon. */
const obstacles = {
  ValidationFailed: { timer: 'invalid', retryMs: retryDelay.long },
  MachineClassMissing: { timer: 'missing-class', retryMs: retryDelay.long },
  MachineClassUnusable: { timer: 'unusable-class', retryMs: retryDelay.short },
  ProviderUnknown: { timer: 'unknown-provider', retryMs: retryDelay.medium },
  UserDataMissing: { timer: 'missing-user-data', retryMs: retryDelay.short },
  TargetMissing: { timer: 'no-target', retryMs: retryDelay.short },
} as const;

export class Obstacle extends Error {
  override readonly name = 'Obstacle';
  readonly reason: keyof typeof obstacles;

  constructor(reason: keyof typeof obstacles, message: string) {
    super(message);
    this.reason = reason;
  }
}

export async function waitOut({ pass, machine }: MachineScope, { reason, message }: Obstacle): Promise<Waiting> {
  const { timer, retryMs } = obstacles[reason];
  if (pass.previous?.message !== message) await pass.events.warn(machine, reason, message);
  return waiting(timer, message, pass.clock.now() + retryMs);
}

/** In any other cluster the machine's Node would seem to be missing, and its pods gone. */
export function requireTarget({ pass, machine }: MachineScope): void {
  if (pass.cluster.target?.isFromSecret || annotationOf(machine, OwnAnnotation.ownTarget) === undefined) return;
  throw new Obstacle(
    'TargetMissing',
    `The Secret ${targetSecret.name}, which names this machine's cluster, is gone. Restore it, or remove the annotation ${OwnAnnotation.ownTarget} to use the default target.`,
  );
}

export function requireValid(machine: Machine): void {
  const problems = problemsOf(machine);
  if (problems.length === 0) return;
  throw new Obstacle(
    'ValidationFailed',
    `The machine is left alone while it is invalid: ${describeProblems(problems)}`,
  );
}

export async function requireClass({ pass, machine }: MachineScope): Promise<MachineClass> {
  const name = machine.spec?.class?.name ?? '';
  const found = name && (await pass.reuse(MachineClasses, { namespace: machine.metadata.namespace, name }));
  if (found) return found;
  const next = isDeleting(machine) ? 'The VM can only be deleted' : 'The machine is worked on';
  throw new Obstacle('MachineClassMissing', `MachineClass "${name}" does not exist. ${next} once it does.`);
}

/** The finalizer on the class is what keeps it there for as long as the VM may have to be deleted. */
export async function requireUsableClass(scope: MachineScope): Promise<MachineClass> {
  const found = await requireClass(scope);
  const kind = scope.machine.spec?.class?.kind;
  const machineClass =
    kind === MachineClasses.kind && !hasFinalizer(found, Finalizer.manager)
      ? await modify(scope.pass.cluster.control, MachineClasses, found, (draft) =>
          addFinalizer(draft, Finalizer.manager),
        )
      : found;
  const unusable = (why: string): Obstacle =>
    new Obstacle('MachineClassUnusable', `MachineClass ${found.metadata.name} cannot be used: ${why}.`);
  if (!machineClass || !hasFinalizer(machineClass, Finalizer.manager)) {
    throw unusable(kind === MachineClasses.kind ? 'it is being deleted' : `spec.class.kind must be MachineClass`);
  }
  const lacking = lackingInNodeTemplate(machineClass);
  if (lacking.length > 0) throw unusable(`its nodeTemplate lacks ${lacking.join(', ')}`);
  return machineClass;
}

function lackingInNodeTemplate({ nodeTemplate }: MachineClass): string[] {
  if (!nodeTemplate) return [];
  const resources = ['cpu', 'gpu', 'memory'].filter((name) => nodeTemplate.capacity?.[name] === undefined);
  const fields = (['instanceType', 'region', 'zone'] as const).filter((name) => !nodeTemplate[name]);
  return [...resources.map((name) => `capacity.${name}`), ...fields];
}

/** Were it to fail instead, the machine would be replaced in vain, and could not be deleted without the driver. */
export async function requireDriver({ pass, machine }: MachineScope, machineClass: MachineClass): Promise<void> {
  const { metadata, provider = '' } = machineClass;
  if (await pass.drivers(provider)) return;
  const next = isDeleting(machine) ? 'The VM can only be deleted' : 'The VM is created';
  throw new Obstacle(
    'ProviderUnknown',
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
  throw new Obstacle('UserDataMissing', `The VM is created once there is userData: ${cause}.`);
}
