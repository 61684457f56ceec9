import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { labelOf } from '../../kube/rules/metadata.ts';
import type { MetricLabels } from '../../queue/ports.ts';
import type { MachineScope } from './scope.ts';

const wholeSeconds = (ms: number): number => Math.max(0, Math.round(ms / second));

/** Upstream measures only machines that belong to a deployment. */
function placeOf(machine: Machine, machineClass: MachineClass): MetricLabels | undefined {
  const deployment = labelOf(machine, Label.deploymentName);
  if (!deployment) return undefined;
  return {
    namespace: machine.metadata.namespace,
    machine_deployment: deployment,
    instance_type: machineClass.nodeTemplate?.instanceType ?? '',
    zone: machine.spec?.nodeTemplate?.metadata?.labels?.[Label.zone] ?? '',
  };
}

export function measureDuration(
  { pass, machine }: MachineScope,
  machineClass: MachineClass,
  activity: 'create' | 'initialize' | 'join' | 'delete',
  since: number,
): void {
  const place = placeOf(machine, machineClass);
  if (place) pass.meter.set(`mcm_machine_${activity}_duration_seconds`, place, wholeSeconds(pass.clock.now() - since));
}

export function measureDrain({ pass, machine }: Pick<MachineScope, 'pass' | 'machine'>, since: number): void {
  const deployment = labelOf(machine, Label.deploymentName);
  if (!deployment) return;
  const labels = { namespace: machine.metadata.namespace, machine_deployment: deployment };
  pass.meter.set('mcm_machine_drain_duration_seconds', labels, wholeSeconds(pass.clock.now() - since));
}

export function countFailedJoin({ pass, machine }: MachineScope, machineClass: MachineClass): void {
  const place = placeOf(machine, machineClass);
  if (place) pass.meter.count('mcm_machine_num_failed_join', place);
}
