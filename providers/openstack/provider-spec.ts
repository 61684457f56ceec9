/** An OpenStack class's `providerSpec`. Unlike the other clouds', its keys must have the right letter case. */
import * as z from 'zod';
import type { ClassReview } from '../descriptor.ts';
import {
  count,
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

/** Null means absent, and unknown keys are ignored. */
function exactFields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z.preprocess(
    (value) => {
      if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
      return Object.fromEntries(Object.entries(value).filter(([, each]) => each !== null));
    },
    z.object(shape, orRequired),
  );
}

const list = z.array(z.string()).default([]);
const unique = (...values: (string | undefined)[]): string[] => [...new Set(values.flatMap((each) => each || []))];

const ownershipMarks = ['kubernetes.io-cluster-', 'kubernetes.io-role-'];

function requireOwnershipKeys(tags: object, context: z.RefinementCtx): void {
  for (const mark of ownershipMarks) {
    if (!Object.keys(tags).some((key) => key.includes(mark))) context.addIssue(`needs a key that contains ${mark}`);
  }
}

const network = exactFields({ id: text, name: text, podNetwork: flag }).refine(
  ({ id, name }) => given(id, name) === 1,
  'needs exactly one of id and name',
);

const networking = {
  networkID: text,
  networks: z.array(network).default([]),
  podNetworkCidr: text,
  podNetworkCIDRs: list,
};

const spec = exactFields({
  ...networking,
  region: required,
  availabilityZone: required,
  flavorName: required,
  keyName: required,
  imageID: text,
  imageName: text,
  securityGroups: list,
  tags: stringMap.superRefine(requireOwnershipKeys),
  subnetID: text,
  subnetIDs: list,
  rootDiskSize: count,
  rootDiskType: z.string().optional(),
  useConfigDrive: flag,
  serverGroupID: text,
})
  .refine(({ imageID, imageName }) => imageID || imageName, {
    path: ['imageName'],
    error: 'is required without imageID',
  })
  .refine(({ networkID, networks }) => networkID || networks.length > 0, {
    path: ['networkID'],
    error: 'is required without networks',
  })
  .refine(({ networkID, networks }) => !networkID || networks.length === 0, {
    path: ['networks'],
    error: 'cannot be combined with networkID',
  })
  .refine(({ podNetworkCidr, podNetworkCIDRs }) => unique(podNetworkCidr, ...podNetworkCIDRs).length > 0, {
    path: ['podNetworkCIDRs'],
    error: 'is required without podNetworkCidr',
  })
  .transform(({ subnetID, subnetIDs, ...rest }) => ({ ...rest, subnets: unique(subnetID, ...subnetIDs).sort() }));

const providerSpec = exactFields({
  apiVersion: unlessEmpty(z.literal('openstack.machine.gardener.cloud/v1alpha1')),
  kind: unlessEmpty(z.literal('MachineProviderConfig')),
  spec,
});

export type ProviderSpec = z.output<typeof spec>;
export type NetworkSpec = z.output<typeof network>;

export function readSpec(value: unknown): ProviderSpec {
  return parseSpec(providerSpec, value).spec;
}

// Finding and deleting servers reads only the parts below, so that a bad edit elsewhere does not strand them.

const essentials = exactFields({
  spec: exactFields({
    region: required,
    tags: z.record(z.string(), z.unknown(), orRequired).superRefine(requireOwnershipKeys),
    rootDiskType: z.unknown().optional(),
  }),
}).transform(({ spec: { region, tags, rootDiskType } }) => ({
  region,
  ownershipKeys: Object.keys(tags).filter((key) => ownershipMarks.some((mark) => key.includes(mark))),
  makesVolumes: rootDiskType !== undefined,
}));

export type Essentials = z.output<typeof essentials>;

export function readEssentials(value: unknown): Essentials {
  return parseSpec(essentials, value);
}

const networkingOnly = exactFields({ spec: exactFields(networking) });

/** The pods' address ranges, and the networks that carry them. */
export function readPodNetwork(value: unknown): { cidrs: string[]; networks: NetworkSpec[] } {
  const { networkID, networks, podNetworkCidr, podNetworkCIDRs } = parseSpec(networkingOnly, value).spec;
  return {
    cidrs: unique(podNetworkCidr, ...podNetworkCIDRs),
    networks: networkID ? [{ id: networkID }] : networks.filter(({ podNetwork }) => podNetwork),
  };
}

export function reviewSpec(value: unknown): ClassReview {
  const { data, error } = providerSpec.safeParse(value);
  const { rootDiskType, rootDiskSize, networkID, subnets = [] } = data?.spec ?? {};
  const idle = [
    rootDiskType && !rootDiskSize && 'providerSpec.spec.rootDiskType has no effect without rootDiskSize',
    subnets.length > 0 && !networkID && 'providerSpec.spec.subnetID and subnetIDs have no effect without networkID',
  ];
  return { problems: problemsIn(error), warnings: idle.flatMap((warning) => warning || []) };
}
