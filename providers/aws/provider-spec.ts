/** An AWS class's `providerSpec`, read as upstream's Go decoder reads it. Loads no SDK, so admission can use it. */
import * as z from 'zod';
import type { ClassReview } from '../descriptor.ts';
import {
  count,
  fields,
  flag,
  given,
  orRequired,
  parseSpec,
  problemsIn,
  required,
  stringMap,
  text,
  unlessEmpty,
} from '../shared/spec-fields.ts';

const enabled = unlessEmpty(z.enum(['enabled', 'disabled']));

export const rootDevice = '/root';
const dataDevice = /^\/dev\/(sd[a-z]|xvd[a-c][a-z]?)$/;

const ebs = fields({
  volumeType: z.enum(['gp2', 'gp3', 'io1', 'st1', 'sc1', 'standard']),
  volumeSize: z.int32(orRequired).positive(),
  iops: count,
  throughput: z.int32().positive().optional(),
  encrypted: z.boolean().default(false),
  deleteOnTermination: z.boolean().default(true),
  snapshotID: text,
  kmsKeyID: text,
}).refine(({ volumeType, iops }) => volumeType !== 'io1' || iops, { path: ['iops'], error: 'must be above 0 for io1' });

const blockDevices = z
  .array(fields({ deviceName: text, ebs, noDevice: text, virtualName: text }), orRequired)
  .min(1, 'needs at least the root disk')
  .superRefine((devices, context) => {
    if (devices.length < 2) return;
    const seen = new Set<string>();
    for (const [index, { deviceName = '' }] of devices.entries()) {
      const refuse = (message: string): void =>
        context.addIssue({ code: 'custom', path: [index, 'deviceName'], message });
      if (seen.has(deviceName)) refuse('is used by an earlier device');
      else if (deviceName !== rootDevice && !dataDevice.test(deviceName)) {
        refuse(`must be ${rootDevice} or match ${dataDevice.source.replaceAll('\\', '')}`);
      }
      seen.add(deviceName);
    }
    if (!seen.has(rootDevice)) context.addIssue(`one of several devices must be named ${rootDevice}`);
  });

const networkInterface = fields({
  subnetID: required,
  // With none, EC2 would put the instance in its network's default group.
  securityGroupIDs: z.array(required, orRequired).min(1, 'needs at least one group'),
  associatePublicIPAddress: flag,
  description: z.string().optional(),
  deleteOnTermination: z.boolean().default(true),
  deviceIndex: count,
  networkCardIndex: count,
  interfaceType: unlessEmpty(z.enum(['interface', 'efa', 'efa-only'])),
  ipv6AddressCount: count,
  primaryIpv6: z.boolean().default(true),
  ipv6PrefixCount: count,
});

const ownershipMarks = ['kubernetes.io/cluster/', 'kubernetes.io/role/'];

const tags = stringMap.superRefine((all, context) => {
  for (const mark of ownershipMarks) {
    if (!Object.keys(all).some((key) => key.includes(mark))) context.addIssue(`needs a key that contains ${mark}`);
  }
});

const placement = fields({
  tenancy: unlessEmpty(z.enum(['default', 'dedicated', 'host'])),
  affinity: unlessEmpty(z.enum(['default', 'host'])),
  hostId: text,
  partitionNumber: z.int32().min(1).optional(),
  groupId: text,
}).refine(({ hostId, tenancy }) => !hostId || tenancy === 'host', { path: ['hostId'], error: 'needs tenancy host' });

/** It becomes part of a host name, so nothing else may pass. */
const region = z.string(orRequired).regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, 'must be a name such as eu-west-1');

const providerSpec = fields({
  ami: required,
  machineType: required,
  region,
  iam: fields({ name: text, arn: text }).refine(
    ({ name, arn }) => given(name, arn) === 1,
    'needs exactly one of name and arn',
  ),
  keyName: text,
  tags,
  blockDevices,
  networkInterfaces: z.array(networkInterface, orRequired).min(1, 'needs at least one interface'),
  srcAndDstChecksEnabled: z.boolean().default(true),
  instanceMetadataOptions: fields({
    httpEndpoint: enabled,
    httpProtocolIpv6: enabled,
    httpTokens: unlessEmpty(z.enum(['required', 'optional'])),
    httpPutResponseHopLimit: z.int32().min(0).max(64).optional(),
  }).optional(),
  cpuOptions: fields({ coreCount: count, threadsPerCore: z.literal([1, 2]).optional(), amdSevSnp: enabled })
    .refine((cpu) => given(cpu.coreCount, cpu.threadsPerCore) !== 1, 'needs coreCount and threadsPerCore together')
    .optional(),
  capacityReservation: fields({
    capacityReservationPreference: text,
    capacityReservationId: text,
    capacityReservationResourceGroupArn: text,
  })
    .refine((choices) => given(...Object.values(choices)) <= 1, 'takes only one of a preference, an id and a group')
    .optional(),
  instanceMarketOptions: fields({
    marketType: z.enum(['spot', 'capacity-block', 'interruptible-capacity-reservation']),
  }).optional(),
  // Here the empty string counts: it asks for spot at no stated price.
  spotPrice: z.string().optional(),
  placement: placement.optional(),
  ebsOptimized: flag,
  monitoring: flag,
});

export type ProviderSpec = z.output<typeof providerSpec>;

/** EC2's own `Placement`, as a Machine's annotation gives it. */
export const ec2Placement = fields({
  Affinity: text,
  AvailabilityZone: text,
  AvailabilityZoneId: text,
  GroupId: text,
  GroupName: text,
  HostId: text,
  HostResourceGroupArn: text,
  PartitionNumber: count,
  SpreadDomain: text,
  Tenancy: text,
});

export function readSpec(spec: unknown): ProviderSpec {
  return parseSpec(providerSpec, spec);
}

// Finding and deleting VMs reads only the parts below, so that a bad edit elsewhere does not strand a class's machines.

const regionOnly = fields({ region });
const tagKeysOnly = fields({
  tags: z
    .record(z.string(), z.unknown().transform(String), orRequired)
    .pipe(tags as z.ZodType<Record<string, string>, Record<string, string>>),
});
const setUpOnly = fields({
  srcAndDstChecksEnabled: z.boolean().catch(true),
  networkInterfaces: z.array(fields({ deviceIndex: count, ipv6PrefixCount: count })).catch([]),
});

export type SetUp = z.output<typeof setUpOnly>;

export function readRegion(spec: unknown): string {
  return parseSpec(regionOnly, spec).region;
}

/** The keys that a VM must all carry to belong to the class's cluster. */
export function readOwnershipKeys(spec: unknown): string[] {
  return Object.keys(parseSpec(tagKeysOnly, spec).tags).filter((key) =>
    ownershipMarks.some((mark) => key.includes(mark)),
  );
}

/** What the class asks for that a launch cannot do. */
export function readSetUp(spec: unknown): SetUp {
  return parseSpec(setUpOnly, spec);
}

export function reviewSpec(spec: unknown): ClassReview {
  const parsed = providerSpec.safeParse(spec);
  if (!parsed.success) return { problems: problemsIn(parsed.error), warnings: [] };
  const { ebsOptimized, monitoring, blockDevices } = parsed.data;
  const neverSent = [
    ebsOptimized && 'ebsOptimized',
    monitoring && 'monitoring',
    ...blockDevices.flatMap(({ noDevice, virtualName, ebs }, index) => [
      noDevice && `blockDevices[${index}].noDevice`,
      virtualName && `blockDevices[${index}].virtualName`,
      ebs.kmsKeyID && `blockDevices[${index}].ebs.kmsKeyID`,
    ]),
  ].filter(Boolean);
  return {
    problems: [],
    warnings: neverSent.map((field) => `providerSpec.${field} is accepted but never sent to AWS`),
  };
}
