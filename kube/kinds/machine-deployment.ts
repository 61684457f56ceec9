import * as z from 'zod';
import { int32, int64, intOrString, oneOf, time } from './fields.ts';
import { condition, machineTemplate } from './machine.ts';
import { replicationSpec, replicationStatus } from './machine-set.ts';
import type { NamespacedObject } from './meta.ts';

export type StrategyType = 'Recreate' | 'RollingUpdate' | 'InPlaceUpdate';

const budget = z.object({ maxSurge: intOrString, maxUnavailable: intOrString }).partial();

const strategy = z
  .object({
    type: oneOf<StrategyType>(),
    rollingUpdate: budget,
    inPlaceUpdate: budget.extend({ orchestrationType: oneOf<'Auto' | 'Manual'>().optional() }),
  })
  .partial();

const machineDeploymentSpec = replicationSpec
  .extend({
    strategy: strategy.describe('How machines move to a new template.'),
    paused: z.boolean().describe('Hold rollouts; scaling still works.'),
    rollbackTo: z.object({ revision: int64.optional() }).describe('Return to a revision; 0 is the previous one.'),
    revisionHistoryLimit: int32.describe('How many empty old sets to keep.'),
    progressDeadlineSeconds: int32.describe('Time without progress before a rollout is reported as stuck.'),
  })
  .partial()
  .extend({ template: machineTemplate.describe('What new machines look like.') });

const deploymentCondition = condition.extend({ lastUpdateTime: time.optional() });

const machineDeploymentStatus = replicationStatus
  .extend({
    updatedReplicas: int32,
    unavailableReplicas: int32,
    collisionCount: int32,
    conditions: z.array(deploymentCondition),
  })
  .partial();

export const machineDeploymentSchema = z
  .object({ spec: machineDeploymentSpec, status: machineDeploymentStatus })
  .partial()
  .describe('Keeps a number of machines, and rolls them when their template changes.');

export type MachineDeployment = NamespacedObject & z.infer<typeof machineDeploymentSchema>;
export type MachineDeploymentSpec = z.infer<typeof machineDeploymentSpec>;
export type MachineDeploymentStatus = z.infer<typeof machineDeploymentStatus>;
export type DeploymentCondition = z.infer<typeof deploymentCondition>;
export type Strategy = z.infer<typeof strategy>;
