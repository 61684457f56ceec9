import { second } from '../../kube/kinds/duration.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { labelOf } from '../../kube/rules/metadata.ts';
import type { MetricLabels } from '../../queue/ports.ts';
import type { MachineScope } from './scope.ts';

const wholeSeconds = (ms: number): number => Math.max(0, Math.round(ms / second));

/** Upstream measures only machines that belong to a deployment. */
function placeOf({ machine, machineClass }: MachineScope): MetricLabels | undefined {
  const deployment = labelOf(machine, Label.deploymentName);
  if (!deployment) return undefined;
  return {
    namespace: machine.metadata.namespace,
    machine_deployment: deployment,
    instance_type: machineClass?.nodeTemplate?.instanceType ?? '',
    zone: machine.spec?.nodeTemplate?.metadata?.labels?.[Label.zone] ?? '',
  };
}

export function measureDuration(
  scope: MachineScope,
  activity: 'create' | 'initialize' | 'join' | 'delete',
  since: number,
): void {
  const { meter, clock } = scope.pass;
  const place = placeOf(scope);
  if (place) meter.set(`mcm_machine_${activity}_duration_seconds`, place, wholeSeconds(clock.now() - since));
}

export function measureDrain({ pass, machine }: MachineScope, since: number): void {
  const deployment = labelOf(machine, Label.deploymentName);
  if (!deployment) return;
  const labels = { namespace: machine.metadata.namespace, machine_deployment: deployment };
  pass.meter.set('mcm_machine_drain_duration_seconds', labels, wholeSeconds(pass.clock.now() - since));
}

export function countFailedJoin(scope: MachineScope): void {
  const place = placeOf(scope);
  if (place) scope.pass.meter.count('mcm_machine_num_failed_join', place);
}
