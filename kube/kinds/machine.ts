import * as z from 'zod';
import { atomicList, duration, int32, oneOf, templateMeta, text, time } from './fields.ts';
import type { NamespacedObject } from './meta.ts';

export type Phase =
  | 'Pending'
  | 'Available'
  | 'Running'
  | 'Unknown'
  | 'Failed'
  | 'CrashLoopBackOff'
  | 'Terminating'
  | 'InPlaceUpdating'
  | 'InPlaceUpdateSuccessful'
  | 'InPlaceUpdateFailed';
export type OperationState = 'Processing' | 'Failed' | 'Successful';
export type OperationType = 'Create' | 'Update' | 'InPlaceUpdate' | 'DrainNode' | 'HealthCheck' | 'Delete';

export const classReference = z.object({ apiGroup: text, kind: text, name: text }).partial();

const taint = z.object({ key: text, effect: text, value: text.optional(), timeAdded: time.optional() });

const kubeletConfigMap = z.object({
  name: text,
  namespace: text,
  kubeletConfigKey: text,
  uid: text.optional(),
  resourceVersion: text.optional(),
});

const nodeSpec = z
  .object({
    taints: z.array(taint).meta(atomicList),
    unschedulable: z.boolean(),
    providerID: text,
    externalID: text,
    podCIDR: text,
    podCIDRs: z.array(text).meta({ 'x-kubernetes-list-type': 'set' }),
    configSource: z.object({ configMap: kubeletConfigMap.optional() }),
  })
  .partial();

const nodeTemplate = z.object({ metadata: templateMeta, spec: nodeSpec }).partial();

const machineSpec = z
  .object({
    class: classReference.describe('The MachineClass that says what VM to make.'),
    providerID: text.describe("The cloud's name for the VM, recorded once it exists."),
    nodeTemplate: nodeTemplate.describe('Labels, annotations and taints to keep on the Node.'),
    creationTimeout: duration.describe('Time to join before the machine fails.'),
    healthTimeout: duration.describe('Time unhealthy before the machine fails.'),
    disableHealthTimeout: z.boolean().describe('Never fail this machine for ill health.'),
    drainTimeout: duration.describe('Time draining before deletion is forced.'),
    inPlaceUpdateTimeout: duration.describe('Time allowed for an in-place update.'),
    machinePreserveTimeout: duration.describe('How long preservation lasts.'),
    maxEvictRetries: int32.describe('Eviction attempts for a pod before it is deleted outright.'),
    nodeConditions: text.describe('Comma-separated Node conditions that signal ill health.'),
  })
  .partial();

export const machineTemplate = z.object({ metadata: templateMeta, spec: machineSpec }).partial();

export const lastOperation = z
  .object({
    type: oneOf<OperationType>(),
    state: oneOf<OperationState>(),
    description: text,
    errorCode: text,
    lastUpdateTime: time,
  })
  .partial();

export const condition = z.object({
  type: text,
  status: text,
  reason: text.optional(),
  message: text.optional(),
  lastTransitionTime: time.optional(),
});

const nodeCondition = condition.extend({ lastHeartbeatTime: time.optional() });
const address = z.object({ type: text, address: text });

const machineStatus = z
  .object({
    currentStatus: z
      .object({ phase: oneOf<Phase>(), timeoutActive: z.boolean(), lastUpdateTime: time, preserveExpiryTime: time })
      .partial(),
    lastOperation: lastOperation.describe('What was last done to the machine, and how it went.'),
    conditions: z.array(nodeCondition).describe("A copy of the Node's conditions."),
    addresses: z.array(address).describe("The VM's addresses, when there is no target cluster."),
    lastKnownState: text.describe("The provider's own note about the VM."),
  })
  .partial();

export const machineSchema = z
  .object({ spec: machineSpec, status: machineStatus })
  .partial()
  .describe('One VM and the Node that it becomes.');

export type Machine = NamespacedObject & z.infer<typeof machineSchema>;
export type MachineSpec = z.infer<typeof machineSpec>;
export type MachineTemplate = z.infer<typeof machineTemplate>;
export type LastOperation = z.infer<typeof lastOperation>;
export type Condition = z.infer<typeof condition>;
export type NodeCondition = z.infer<typeof nodeCondition>;
export type NodeTemplate = z.infer<typeof nodeTemplate>;
export type NodeSpec = z.infer<typeof nodeSpec>;
export type Taint = z.infer<typeof taint>;
export type Address = z.infer<typeof address>;
