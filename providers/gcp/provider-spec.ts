/** A GCP class's `providerSpec`. */
import * as z from 'zod';
import type { ClassReview } from '../descriptor.ts';
import {
  count,
  fields,
  flag,
  orRequired,
  parseSpec,
  problemsIn,
  required,
  stringMap,
  text,
  unlessEmpty,
} from '../shared/spec-fields.ts';

/** How Compute Engine names zones, regions and instances. They become part of a URL, so nothing else may pass. */
export const resourceName = /^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/;

const zone = z.string(orRequired).regex(resourceName, 'must be a name such as europe-west1-b');
const ownershipMarks = ['kubernetes-io-cluster-', 'kubernetes-io-role-'];

/** Without these, a VM could be made but never found again. */
const tags = z.array(z.string(), orRequired).superRefine((all, context) => {
  for (const mark of ownershipMarks) {
    if (!all.some((tag) => tag.includes(mark))) context.addIssue(`needs a tag that contains ${mark}`);
  }
});

const disk = fields({
  boot: flag,
  autoDelete: z.boolean().default(true),
  sizeGb: count,
  type: text,
  interface: text,
  image: text,
  labels: stringMap.optional(),
  provisionedIops: count,
  provisionedThroughput: count,
  storagePool: text,
  encryption: fields({ kmsKeyName: required, kmsKeyServiceAccount: unlessEmpty(required) }).optional(),
})
  .refine(({ boot, image }) => !boot || image, { path: ['image'], error: 'is required for a boot disk' })
  .refine((each) => each.type !== 'SCRATCH' || each.interface === 'NVME' || each.interface === 'SCSI', {
    path: ['interface'],
    error: 'must be NVME or SCSI for a SCRATCH disk',
  });

const networkInterface = fields({
  network: text,
  subnetwork: text,
  disableExternalIP: flag,
  stackType: unlessEmpty(z.enum(['IPV4_ONLY', 'IPV4_IPV6'])),
  ipv6accessType: unlessEmpty(z.enum(['EXTERNAL', 'INTERNAL'])),
  ipCidrRange: unlessEmpty(z.string().regex(/^\/([012]?\d|3[012])$/, 'must be a mask from /0 to /32')),
  subnetworkRangeName: text,
  useAliasIPs: flag,
}).refine(({ network, subnetwork }) => network || subnetwork, 'needs a network or a subnetwork');

const metadataItem = fields({
  key: required.refine((key) => key !== 'user-data', "is reserved for the Secret's userData"),
  value: z.string().optional(),
});

const providerSpec = fields({
  machineType: required,
  region: required,
  zone,
  tags,
  disks: z.array(disk, orRequired).min(1, 'needs at least the boot disk'),
  networkInterfaces: z.array(networkInterface, orRequired).min(1, 'needs at least one interface'),
  scheduling: fields({
    onHostMaintenance: z.enum(['MIGRATE', 'TERMINATE'], orRequired),
    automaticRestart: z.boolean().default(false),
    preemptible: flag,
  }),
  canIpForward: flag,
  deletionProtection: flag,
  description: text,
  labels: stringMap.optional(),
  minCpuPlatform: text,
  metadata: z.array(metadataItem).default([]),
  serviceAccounts: z.array(fields({ email: text, scopes: z.array(z.string()).optional() })).optional(),
  gpu: fields({ acceleratorType: required, count: z.int32(orRequired).positive() }).optional(),
  shieldedInstanceConfiguration: fields({ integrityMonitoring: flag, secureBoot: flag, vtpm: flag }).optional(),
  advancedMachineFeatures: fields({ enableNestedVirtualization: flag }).optional(),
}).refine(({ gpu, scheduling }) => !gpu || scheduling.onHostMaintenance === 'TERMINATE', {
  path: ['scheduling', 'onHostMaintenance'],
  error: 'must be TERMINATE with a gpu',
});

export type ProviderSpec = z.output<typeof providerSpec>;

export function readSpec(spec: unknown): ProviderSpec {
  return parseSpec(providerSpec, spec);
}

// Finding and deleting VMs reads only the parts below, so that a bad edit elsewhere does not strand a class's machines.

const zoneOnly = fields({ zone });
const tagsOnly = fields({ tags });

export function readZone(spec: unknown): string {
  return parseSpec(zoneOnly, spec).zone;
}

/** The network tags that a VM must all carry to belong to the class's cluster. */
export function readOwnershipTags(spec: unknown): string[] {
  return parseSpec(tagsOnly, spec).tags.filter((tag) => ownershipMarks.some((mark) => tag.includes(mark)));
}

export function reviewSpec(spec: unknown): ClassReview {
  const { data, error } = providerSpec.safeParse(spec);
  const neverSent = (['vtpm', 'integrityMonitoring'] as const).filter(
    (key) => data?.shieldedInstanceConfiguration?.[key] === false,
  );
  const warnings = neverSent.map(
    (key) => `providerSpec.shieldedInstanceConfiguration.${key}: false is never sent to GCP`,
  );
  if (data?.deletionProtection) {
    warnings.push('providerSpec.deletionProtection keeps a deleted Machine waiting until it is lifted on the instance');
  }
  return { problems: problemsIn(error), warnings };
}
