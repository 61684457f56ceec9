/** An Azure class's `providerSpec`. */
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import type { ClassReview } from '../descriptor.ts';
import { fields, given, orRequired, parseSpec, problemsIn, required, stringMap } from '../shared/spec-fields.ts';
import { type CloudName, cloudHosts } from './settings.ts';

/** Upstream's sample class has these, such as `<string>`, wherever a value may be filled in. No Azure value looks so. */
const isPlaceholder = (value: unknown): boolean => typeof value === 'string' && /^<[^<>]*>$/.test(value);

function optional<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  const isBlank = (value: unknown): boolean => typeof value === 'string' && value.trim() === '';
  return z
    .preprocess((value) => (isBlank(value) || isPlaceholder(value) ? undefined : value), schema.optional())
    .optional();
}

const text = optional(z.string());
const flag = optional(z.boolean());
const size = z.int32(orRequired).positive();
const reference = fields({ id: text }).optional();
/** It becomes one segment of a URL's path. */
const segment = required.refine((name) => !name.includes('/') && !/^\.+$/.test(name), 'must be a name, not a path');

const urn = z.string().refine((value) => {
  const parts = value.split(':');
  return parts.length === 4 && parts.every((part) => segment.safeParse(part).success);
}, 'must be publisher:offer:sku:version');

const image = fields({
  id: text,
  urn: optional(urn),
  communityGalleryImageID: text,
  sharedGalleryImageID: text,
  skipMarketplaceAgreement: flag,
}).refine(
  ({ skipMarketplaceAgreement: _, ...sources }) => given(...Object.values(sources)) === 1,
  'needs exactly one of id, urn, communityGalleryImageID and sharedGalleryImageID',
);

const dataDiskName = { name: optional(segment), lun: z.int32().min(0).default(0) };

const dataDisks = z
  .array(
    fields({
      ...dataDiskName,
      diskSizeGB: size,
      storageAccountType: required,
      caching: text,
      imageRef: image.optional(),
    }),
  )
  .superRefine((disks, context) => {
    const seen = new Set<number>();
    for (const [index, { lun }] of disks.entries()) {
      if (seen.has(lun))
        context.addIssue({ code: 'custom', path: [index, 'lun'], message: 'is used by an earlier disk' });
      seen.add(lun);
    }
  });

const storageProfile = fields({
  imageReference: image,
  diskControllerType: optional(z.enum(['SCSI', 'NVMe'])),
  osDisk: fields({
    createOption: required,
    diskSizeGB: size,
    caching: text,
    managedDisk: fields({
      storageAccountType: text,
      securityProfile: fields({
        securityEncryptionType: optional(z.enum(['VMGuestStateOnly', 'DiskWithVMGuestState', 'NonPersistedTPM'])),
      }).optional(),
    }).optional(),
  }),
  dataDisks: dataDisks.default([]),
});

const osProfile = fields({
  adminUsername: required,
  adminPassword: text,
  customData: text,
  linuxConfiguration: fields({
    disablePasswordAuthentication: flag,
    ssh: fields({ publicKeys: fields({ path: text, keyData: text }).optional() }).optional(),
  }).optional(),
});

const machineSet = fields({ id: text, kind: optional(z.enum(['availabilityset', 'vmo'])) }).refine(
  ({ id, kind }) => !id || kind,
  { path: ['kind'], error: 'must be availabilityset or vmo' },
);

const reservationGroup = z
  .string()
  .regex(/^\/subscriptions\/.+\/capacityReservationGroups\/[^/]+$/i, 'must be the id of a capacity reservation group');

const properties = fields({
  hardwareProfile: fields({ vmSize: required }),
  storageProfile,
  osProfile,
  networkProfile: fields({ acceleratedNetworking: flag }).optional(),
  zone: optional(z.int32()),
  availabilitySet: reference,
  virtualMachineScaleSet: reference,
  machineSet: machineSet.optional(),
  identityID: text,
  diagnosticsProfile: fields({ enabled: flag, storageURI: text }).optional(),
  securityProfile: fields({
    securityType: optional(z.enum(['TrustedLaunch', 'ConfidentialVM'])),
    uefiSettings: fields({ vtpmEnabled: flag, secureBootEnabled: flag }).optional(),
  }).optional(),
  capacityReservation: fields({ capacityReservationGroupID: optional(reservationGroup) }).optional(),
})
  .transform(({ machineSet: older, availabilitySet, virtualMachineScaleSet, ...rest }) => ({
    ...rest,
    availabilitySetId: availabilitySet?.id ?? (older?.kind === 'availabilityset' ? older.id : undefined),
    scaleSetId: virtualMachineScaleSet?.id ?? (older?.kind === 'vmo' ? older.id : undefined),
  }))
  .refine(
    ({ zone, availabilitySetId, scaleSetId }) => given(zone, availabilitySetId, scaleSetId) === 1,
    'needs exactly one of zone, availabilitySet.id and virtualMachineScaleSet.id',
  );

const ownershipMarks = ['kubernetes.io-cluster-', 'kubernetes.io-role-'];

function requireOwnershipKeys(tags: object, context: z.RefinementCtx): void {
  for (const mark of ownershipMarks) {
    if (!Object.keys(tags).some((key) => key.startsWith(mark)))
      context.addIssue(`needs a key that starts with ${mark}`);
  }
}

const place = {
  location: segment,
  resourceGroup: segment,
  cloudConfiguration: fields({ name: z.enum(Object.keys(cloudHosts) as CloudName[]) }).default({ name: 'AzurePublic' }),
};

const providerSpec = fields({
  ...place,
  subnetInfo: fields({ vnetName: segment, subnetName: segment, vnetResourceGroup: optional(segment) }),
  tags: stringMap.superRefine(requireOwnershipKeys),
  properties,
});

export type ProviderSpec = z.output<typeof providerSpec>;
export type ImageSpec = z.output<typeof image>;
export type DataDiskSpec = z.output<typeof dataDisks>[number];

export function readSpec(spec: unknown): ProviderSpec {
  return parseSpec(providerSpec, spec);
}

/** Finding and deleting VMs reads only this much, so that a bad edit elsewhere does not strand a class's machines. */
const essentials = fields({
  ...place,
  tags: z.record(z.string(), z.unknown(), orRequired).superRefine(requireOwnershipKeys),
  properties: fields({ storageProfile: fields({ dataDisks: z.array(fields(dataDiskName)) }) }).catch({
    storageProfile: { dataDisks: [] },
  }),
}).transform(({ location, resourceGroup, cloudConfiguration, tags, properties }) => ({
  location,
  resourceGroup,
  cloud: cloudConfiguration.name,
  ownershipKeys: Object.keys(tags).filter((key) => ownershipMarks.some((mark) => key.startsWith(mark))),
  dataDisks: properties.storageProfile.dataDisks,
}));

export type Essentials = z.output<typeof essentials>;

export function readEssentials(spec: unknown): Essentials {
  return parseSpec(essentials, spec);
}

function placeholdersIn(value: unknown, path: string[]): string[] {
  if (isPlaceholder(value)) return [toDotPath(path)];
  if (typeof value !== 'object' || value === null || path.length > 8) return [];
  return Object.entries(value).flatMap(([key, each]) => placeholdersIn(each, [...path, key]));
}

export function reviewSpec(spec: unknown): ClassReview {
  const { data, error } = providerSpec.safeParse(spec);
  const neverSent = (['adminPassword', 'customData'] as const).filter((field) => data?.properties.osProfile[field]);
  const unfilled = placeholdersIn(spec, ['providerSpec']).slice(0, 20);
  return {
    problems: problemsIn(error),
    warnings: [
      ...neverSent.map((field) => `providerSpec.properties.osProfile.${field} is accepted but never sent to Azure`),
      ...unfilled.map((field) => `${field} is still a placeholder`),
    ],
  };
}
