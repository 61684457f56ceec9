/** Builds the body of `instances.insert`. */
import { isUtf8 } from 'node:buffer';
import type { MachineRequest } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { requireUserData } from '../shared/user-data.ts';
import { namespaceLabel } from './instances.ts';
import { type ProviderSpec, resourceName } from './provider-spec.ts';

/** Compute Engine's limit for one metadata value. */
const largestUserData = 256 * 1024;

export function insertRequest(spec: ProviderSpec, project: string, { machine, secret }: MachineRequest): object {
  const { name, namespace } = machine.metadata;
  if (!resourceName.test(name)) {
    throw new DriverError(
      'InvalidArgument',
      `${name} cannot name an instance: start with a letter, use no dot, and at most 63 characters`,
    );
  }
  const { zone, gpu, shieldedInstanceConfiguration: shielded } = spec;
  return {
    name,
    description: spec.description,
    machineType: `zones/${zone}/machineTypes/${spec.machineType}`,
    minCpuPlatform: spec.minCpuPlatform,
    canIpForward: spec.canIpForward,
    deletionProtection: spec.deletionProtection,
    labels: { ...spec.labels, [namespaceLabel]: namespace },
    tags: { items: spec.tags },
    scheduling: spec.scheduling,
    disks: spec.disks.map((disk) => diskOf(disk, zone)),
    networkInterfaces: spec.networkInterfaces.map((each) => interfaceOf(each, project, spec.region)),
    serviceAccounts: spec.serviceAccounts,
    metadata: { items: [userDataOf(requireUserData(secret)), ...spec.metadata] },
    guestAccelerators: gpu && [
      {
        acceleratorType: `projects/${project}/zones/${zone}/acceleratorTypes/${gpu.acceleratorType}`,
        acceleratorCount: gpu.count,
      },
    ],
    // Upstream never sends false, so doing so would change the VMs of an existing class.
    shieldedInstanceConfig: shielded && {
      enableIntegrityMonitoring: shielded.integrityMonitoring || undefined,
      enableSecureBoot: shielded.secureBoot || undefined,
      enableVtpm: shielded.vtpm || undefined,
    },
    advancedMachineFeatures: spec.advancedMachineFeatures,
  };
}

function userDataOf(userData: Buffer): object {
  if (userData.length > largestUserData || !isUtf8(userData)) {
    throw new DriverError('InvalidArgument', "the Secret's userData must be text of at most 256 KiB");
  }
  const value = userData.toString();
  return { key: value.startsWith('#cloud-config') ? 'user-data' : 'startup-script', value };
}

function diskOf(disk: ProviderSpec['disks'][number], zone: string): object {
  const { autoDelete, encryption } = disk;
  const diskEncryptionKey = encryption && {
    kmsKeyName: encryption.kmsKeyName.trim(),
    kmsKeyServiceAccount: encryption.kmsKeyServiceAccount?.trim(),
  };
  if (disk.type === 'SCRATCH') {
    const initializeParams = { diskType: `zones/${zone}/diskTypes/local-ssd` };
    return { type: 'SCRATCH', autoDelete, interface: disk.interface, initializeParams, diskEncryptionKey };
  }
  const initializeParams = {
    diskType: disk.type && `zones/${zone}/diskTypes/${disk.type}`,
    diskSizeGb: disk.sizeGb || undefined,
    sourceImage: disk.image,
    labels: disk.labels,
    provisionedIops: disk.provisionedIops || undefined,
    provisionedThroughput: disk.provisionedThroughput || undefined,
    storagePool: disk.storagePool,
  };
  return { type: 'PERSISTENT', boot: disk.boot, autoDelete, initializeParams, diskEncryptionKey };
}

function interfaceOf(each: ProviderSpec['networkInterfaces'][number], project: string, region: string): object {
  const { stackType, ipCidrRange, subnetworkRangeName } = each;
  return {
    network: each.network && `projects/${project}/global/networks/${each.network}`,
    subnetwork: each.subnetwork && `regions/${region}/subnetworks/${each.subnetwork}`,
    accessConfigs: each.disableExternalIP ? undefined : [{}],
    ...((stackType === 'IPV4_IPV6' || each.useAliasIPs) && {
      stackType,
      ipv6AccessType: each.ipv6accessType,
      aliasIpRanges: ipCidrRange && [{ ipCidrRange, subnetworkRangeName }],
    }),
  };
}
