import { modifyStatus } from '../../kube/client/modify.ts';
import type { Condition, Machine } from '../../kube/kinds/machine.ts';
import type { FailedMachine, MachineSet, MachineSetStatus } from '../../kube/kinds/machine-set.ts';
import { MachineSets } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { isAutoPreserved, isKeptForInspection } from '../../kube/rules/auto-preservation.ts';
import { sameMeaning } from '../../kube/rules/equality.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { isPreservedFailed } from '../../kube/rules/preservation.ts';
import { selects } from '../../kube/rules/selector.ts';
import { conditionOfSet, withCondition, withoutBlanks, withoutCondition } from './conditions.ts';
import { isAvailable } from './plan.ts';
import { machinesOf, type SetScope } from './scope.ts';

export function fullyLabeled(set: MachineSet, machines: readonly Machine[]): Machine[] {
  const selector = { matchLabels: set.spec?.template?.metadata?.labels ?? {} };
  return machines.filter(({ metadata }) => selects(selector, metadata.labels));
}

function statusOf(scope: SetScope, now: number): MachineSetStatus {
  const { set } = scope;
  const machines = machinesOf(scope);
  const available = machines.filter(isAvailable);
  return {
    ...set.status,
    observedGeneration: scope.defersDeletions ? set.status?.observedGeneration : set.metadata.generation,
    replicas: machines.length,
    fullyLabeledReplicas: fullyLabeled(set, machines).length,
    readyReplicas: available.filter((machine) => phaseOf(machine) === 'Running').length,
    availableReplicas: available.length,
    preservedFailedReplicas: machines.filter(isPreservedFailed).length,
    autoPreserveFailedMachineCount: machines.filter(isAutoPreserved).length,
    failedMachines: failedMachinesOf(scope),
    machineSetCondition: conditionsOf(scope, now),
  };
}

function failedMachinesOf(scope: SetScope): FailedMachine[] {
  return machinesOf(scope)
    .filter(({ status }) => status?.lastOperation?.state === 'Failed')
    .filter((machine) => !isKeptForInspection(machine, scope.nodes.get(machine.metadata.name)))
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .map(({ metadata, spec, status }) => ({
      name: metadata.name,
      providerID: spec?.providerID,
      lastOperation: status?.lastOperation,
      ownerRef: scope.set.metadata.name,
    }));
}

function conditionsOf({ set, failure }: SetScope, now: number): Condition[] | undefined {
  const conditions = set.status?.machineSetCondition;
  if (!failure) return withoutCondition(conditions, 'ReplicaFailure');
  if (conditionOfSet(set, 'ReplicaFailure')) return conditions;
  const { reason, message } = failure;
  return withCondition(conditions, { type: 'ReplicaFailure', status: 'True', reason, message }, now);
}

export async function writeStatus(scope: SetScope): Promise<void> {
  const { pass, set } = scope;
  const status = statusOf(scope, pass.clock.now());
  await modifyStatus(pass.cluster.control, MachineSets, set, (draft) => {
    if (sameMeaning(draft.status, status)) return;
    const lastOperation = { ...status.lastOperation, lastUpdateTime: formatTime(pass.clock.now()) };
    draft.status = withoutBlanks({ ...status, lastOperation });
  });
}
