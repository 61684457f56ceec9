/**
 * Progress is a new high of the new set's available machines, or a new low of old machines. Machines that come and go
 * without joining reach neither. The marks are a note: if it is lost, they start again from the present counts.
 */
import { hour } from '../../kube/kinds/duration.ts';
import type { MachineDeploymentStatus } from '../../kube/kinds/machine-deployment.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import { revisionOf } from './revisions.ts';
import { type DeploymentScope, newSetOf } from './scope.ts';

const noteLifetime = 7 * 24 * hour;

const outdatedIn = ({ replicas = 0, updatedReplicas = 0 }: MachineDeploymentStatus): number =>
  replicas - updatedReplicas;

export async function hasProgressed(scope: DeploymentScope, counts: MachineDeploymentStatus): Promise<boolean> {
  const { pass, deployment } = scope;
  const newSet = newSetOf(scope);
  const available = newSet?.status?.availableReplicas ?? 0;
  const before = deployment.status ?? {};
  const name = `progress/${deployment.metadata.uid}/${newSet ? revisionOf(newSet) : 'next'}/${sizeOf(deployment)}`;
  const noted = await pass.notes.get(name);

  const gained = Math.max(0, (counts.availableReplicas ?? 0) - (before.availableReplicas ?? 0));
  const [most = Math.max(0, available - gained), fewest = outdatedIn(before)] = noted?.split(',').map(Number) ?? [];
  const marks = [Math.max(most, available), Math.min(fewest, outdatedIn(counts))].join(',');
  if (marks !== noted) await pass.notes.set(name, marks, noteLifetime);
  return available > most || outdatedIn(counts) < fewest;
}
