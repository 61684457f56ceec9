import * as z from 'zod';
import { int32, int64, labelSelector, text } from './fields.ts';
import { classReference, condition, lastOperation, machineTemplate } from './machine.ts';
import type { NamespacedObject } from './meta.ts';

const failedMachine = z.object({ name: text, providerID: text, ownerRef: text, lastOperation }).partial();

/** The fields that a deployment hands down to its sets. */
export const replicationSpec = z
  .object({
    replicas: int32.describe('How many machines there should be.'),
    selector: labelSelector.describe("Which machines count; it must accept the template's labels."),
    template: machineTemplate.describe('What new machines look like.'),
    minReadySeconds: int32.describe('Time a machine must run before it counts as available.'),
    autoPreserveFailedMachineMax: int32.describe('How many failed machines to keep for inspection.'),
  })
  .partial();

export const replicationStatus = z
  .object({
    observedGeneration: int64,
    replicas: int32,
    readyReplicas: int32,
    availableReplicas: int32,
    preservedFailedReplicas: int32,
    failedMachines: z.array(failedMachine),
  })
  .partial();

const machineSetSpec = replicationSpec.extend({ machineClass: classReference.optional() });

const machineSetStatus = replicationStatus
  .extend({
    fullyLabeledReplicas: int32,
    autoPreserveFailedMachineCount: int32,
    machineSetCondition: z.array(condition),
    lastOperation,
  })
  .partial();

export const machineSetSchema = z
  .object({ spec: machineSetSpec, status: machineSetStatus })
  .partial()
  .describe('Keeps a number of like machines.');

export type MachineSet = NamespacedObject & z.infer<typeof machineSetSchema>;
export type MachineSetSpec = z.infer<typeof machineSetSpec>;
export type MachineSetStatus = z.infer<typeof machineSetStatus>;
export type FailedMachine = z.infer<typeof failedMachine>;
