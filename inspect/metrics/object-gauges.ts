/** Upstream's gauges about machines, sets and deployments. Its names are kept to the letter, odd spellings included. */

import { resolveIntOrString } from '../../kube/kinds/int-or-string.ts';
import type { MachineSpec, Phase } from '../../kube/kinds/machine.ts';
import type { MetricLabels } from '../../queue/ports.ts';
import { type DeploymentRow, type MachineRow, type Row, rowsOfKind, type SetRow } from '../fleet/rows.ts';
import { type Family, gauge, type Sample } from './series.ts';

/** An object's value, or its samples where it has labels beyond its name. Undefined leaves it out. */
type Reading<R> = (row: R) => number | readonly Sample[] | undefined;
type Definition<R> = readonly [suffix: string, help: string, read: Reading<R>];

const phaseValues = new Map<Phase | undefined, number>([
  ['Terminating', -4],
  ['Failed', -3],
  ['CrashLoopBackOff', -2],
  ['Unknown', -1],
  ['Running', 1],
]);
const conditionHelp = '0 False, 1 True, 2 Unknown.';

function conditionSample(condition: string, status: string): Sample {
  const known = ['False', 'True'].indexOf(status);
  return { labels: { condition }, value: known < 0 ? 2 : known };
}

function info({ createdAt }: Row, labels: MetricLabels): Sample[] {
  return [{ labels: { createdAt: String(Math.floor(createdAt / 1000)), ...labels }, value: 1 }];
}

function classLabels(prefix: string, { apiGroup = '', kind = '', name = '' }: MachineSpec['class'] = {}): MetricLabels {
  return { [`${prefix}_api_group`]: apiGroup, [`${prefix}_kind`]: kind, [`${prefix}_name`]: name };
}

const machineGauges: readonly Definition<MachineRow>[] = [
  [
    'current_status_phase',
    'Phase of the machine: -4 Terminating, -3 Failed, -2 CrashLoopBackOff, -1 Unknown, 1 Running, else 0.',
    ({ phase }) => phaseValues.get(phase) ?? 0,
  ],
  [
    'info',
    'Class, VM and Node of the machine.',
    (row) =>
      info(row, {
        spec_provider_id: row.providerID ?? '',
        ...classLabels('spec_class', row.class),
        node_name: row.node ?? '',
      }),
  ],
  [
    'status_condition',
    `Conditions of the machine's Node: ${conditionHelp}`,
    ({ conditions }) => Object.entries(conditions).map(([type, status]) => conditionSample(type, status)),
  ],
];

const groupGauges: readonly Definition<SetRow | DeploymentRow>[] = [
  ['info_spec_replicas', 'Machines wanted.', (row) => row.desired],
  ['info_spec_min_ready_seconds', 'Time a machine must run to count as available.', (row) => row.minReadySeconds],
  ['status_replicas', 'Machines that exist.', (row) => row.current],
  ['status_ready_replicas', 'Machines that are ready.', (row) => row.ready],
  ['status_available_replicas', 'Machines that are available.', (row) => row.available],
  [
    'status_condition',
    `Conditions: ${conditionHelp}`,
    ({ conditions }) => conditions.map(({ type, status }) => conditionSample(type, status)),
  ],
  [
    'failed_machines',
    '1 for each machine whose last operation failed.',
    ({ failedMachines }) =>
      failedMachines.map((failed) => ({
        labels: {
          failed_machine_name: failed.name,
          failed_machine_provider_id: failed.providerID,
          failed_machine_owner_ref: failed.owner,
          failed_machine_last_operation_state: failed.state,
          failed_machine_last_operation_machine_operation_type: failed.operation,
        },
        value: 1,
      })),
  ],
];

const setGauges: readonly Definition<SetRow>[] = [
  ...groupGauges,
  [
    'info',
    'Creation time and class of the set.',
    (row) => info(row, classLabels('spec_machine_class', row.machineClass)),
  ],
  ['status_fully_labelled_replicas', "Machines with all of the template's labels.", (row) => row.fullyLabeled],
];

function rollingBudget(field: 'maxSurge' | 'maxUnavailable', rounding: 'up' | 'down'): Reading<DeploymentRow> {
  return (row) =>
    row.strategy === 'RollingUpdate' ? resolveIntOrString(row[field], row.desired, rounding) : undefined;
}

const deploymentGauges: readonly Definition<DeploymentRow>[] = [
  ...groupGauges,
  ['info', 'Creation time and strategy.', (row) => info(row, { spec_strategy_type: row.strategy ?? '' })],
  ['info_spec_paused', '1 while rollouts are paused.', (row) => Number(row.paused)],
  ['info_spec_rolling_update_max_surge', 'Extra machines allowed in a rollout.', rollingBudget('maxSurge', 'up')],
  [
    'info_spec_rolling_update_max_unavailable',
    'Unavailable machines allowed in a rollout.',
    rollingBudget('maxUnavailable', 'down'),
  ],
  ['info_spec_revision_history_limit', 'Empty old sets to keep.', (row) => row.revisionHistoryLimit],
  [
    'info_spec_progress_deadline_seconds',
    'Time a rollout may go without progress.',
    (row) => row.progressDeadlineSeconds,
  ],
  ['info_spec_rollback_to_revision', 'Revision of a pending rollback.', (row) => row.rollbackTo],
  ['status_unavailable_replicas', 'Machines that are wanted but not available.', (row) => row.unavailable],
  ['status_updated_replicas', 'Machines of the current template.', (row) => row.updated],
  ['status_collision_count', 'Collisions of template hashes.', (row) => row.collisionCount],
];

function families<R extends Row>(prefix: string, rows: readonly R[], definitions: readonly Definition<R>[]): Family[] {
  const samples = (row: R, read: Reading<R>): Sample[] => {
    const id = { name: row.name, namespace: row.namespace };
    const reading = read(row) ?? [];
    if (typeof reading === 'number') return [{ labels: id, value: reading }];
    return reading.map(({ labels, value }) => ({ labels: { ...id, ...labels }, value }));
  };
  return [
    gauge(`${prefix}_items_total`, 'Number of objects of this kind.', [{ labels: {}, value: rows.length }]),
    ...definitions.map(([suffix, help, read]) =>
      gauge(
        `${prefix}_${suffix}`,
        help,
        rows.flatMap((row) => samples(row, read)),
      ),
    ),
  ];
}

export function objectGauges(rows: readonly Row[]): Family[] {
  return [
    ...families('mcm_machine', rowsOfKind(rows, 'Machine'), machineGauges),
    ...families('mcm_machine_set', rowsOfKind(rows, 'MachineSet'), setGauges),
    ...families('mcm_machine_deployment', rowsOfKind(rows, 'MachineDeployment'), deploymentGauges),
  ];
}
