import { modifyStatus } from '../../kube/client/modify.ts';
import type { MachineDeploymentStatus } from '../../kube/kinds/machine-deployment.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { sameMeaning } from '../../kube/rules/equality.ts';
import { budgetOf, sizeOf, sum } from '../../kube/rules/replication.ts';
import { conditionOfSet, withoutBlanks, withoutCondition } from '../machine-set/conditions.ts';
import { putCondition } from './progress.ts';
import { sampleRollout } from './rollout-samples.ts';
import { type DeploymentScope, newSetOf, oldSetsOf } from './scope.ts';

export function countsOf(scope: DeploymentScope): MachineDeploymentStatus {
  const { sets } = scope;
  const availableReplicas = sum(sets, ({ status }) => status?.availableReplicas);
  return {
    replicas: sum(sets, ({ status }) => status?.replicas),
    updatedReplicas: newSetOf(scope)?.status?.replicas ?? 0,
    readyReplicas: sum(sets, ({ status }) => status?.readyReplicas),
    availableReplicas,
    unavailableReplicas: Math.max(0, sum(sets, sizeOf) - availableReplicas),
    preservedFailedReplicas: sum(sets, ({ status }) => status?.preservedFailedReplicas),
    failedMachines: sets.flatMap(({ status }) => status?.failedMachines ?? []),
  };
}

export async function writeStatus(scope: DeploymentScope): Promise<void> {
  const { pass, deployment, collisionCount } = scope;
  const counts = countsOf(scope);
  judgeAvailability(scope, counts);
  copyReplicaFailure(scope);
  const own = { observedGeneration: deployment.metadata.generation, conditions: [...scope.conditions], collisionCount };
  const written = await modifyStatus(pass.cluster.control, MachineDeployments, deployment, (draft) => {
    const status = { ...withoutBlanks({ ...draft.status, ...counts, ...own }), collisionCount };
    if (!sameMeaning(draft.status, status)) draft.status = status;
  });
  await sampleRollout(pass, deployment, written);
}

function judgeAvailability(scope: DeploymentScope, counts: MachineDeploymentStatus): void {
  const { availableReplicas = 0, preservedFailedReplicas = 0 } = counts;
  const met = availableReplicas >= budgetOf(scope.deployment).minAvailable - preservedFailedReplicas;
  putCondition(scope, {
    type: 'Available',
    status: met ? 'True' : 'False',
    reason: met ? 'MinimumReplicasAvailable' : 'MinimumReplicasUnavailable',
    message: met ? 'Deployment has minimum availability.' : 'Deployment does not have minimum availability.',
  });
}

function copyReplicaFailure(scope: DeploymentScope): void {
  const failures = [newSetOf(scope), ...oldSetsOf(scope)].map((set) => set && conditionOfSet(set, 'ReplicaFailure'));
  const failure = failures.find(Boolean);
  if (failure) putCondition(scope, failure);
  else scope.conditions = withoutCondition(scope.conditions, 'ReplicaFailure');
}
