import * as z from 'zod';
import { atomicMap, keepsUnknownFields, opaque, quantity, text } from './fields.ts';
import type { NamespacedObject } from './meta.ts';

const secretReference = z.object({ name: text, namespace: text }).partial().meta(atomicMap);
const capacity = z.record(text, quantity);

const classNodeTemplate = z
  .object({
    capacity,
    instanceType: text,
    region: text,
    zone: text,
    architecture: text.optional(),
    virtualCapacity: capacity.optional(),
  })
  .meta(keepsUnknownFields);

export const machineClassSchema = z
  .object({
    provider: text.describe('Which driver makes the VMs.').optional(),
    providerSpec: opaque<Record<string, unknown>>().describe("The VM, in the driver's own terms."),
    secretRef: secretReference.describe('A Secret with the key userData.').optional(),
    credentialsSecretRef: secretReference.describe("A Secret with the cloud's credentials.").optional(),
    nodeTemplate: classNodeTemplate.describe('What a Node of this class offers, for scaling from zero.').optional(),
  })
  .describe('A kind of VM on one cloud.');

export type MachineClass = NamespacedObject & z.infer<typeof machineClassSchema>;
export type Capacity = z.infer<typeof capacity>;
