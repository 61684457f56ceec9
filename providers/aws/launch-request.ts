/** Builds `RunInstances`. The same inputs give the same request, byte for byte, or EC2 would reject a repeat. */
import type {
  _InstanceType,
  BlockDeviceMapping,
  CapacityReservationPreference,
  InstanceMarketOptionsRequest,
  InstanceNetworkInterfaceSpecification,
  Placement,
  RunInstancesRequest,
  Tag,
} from '@aws-sdk/client-ec2';
import type { CreateRequest, MachineIdentity } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { requireUserData } from '../shared/user-data.ts';
import { namespaceTag, nameTag } from './instances.ts';
import { ec2Placement, type ProviderSpec, rootDevice } from './provider-spec.ts';

const placementAnnotation = 'machine.sapcloud.io/awsPlacement';

export function launchRequest(
  spec: ProviderSpec,
  { machine, secret, token }: Pick<CreateRequest, 'machine' | 'secret' | 'token'>,
  rootDeviceName: string | undefined,
): RunInstancesRequest {
  const { instanceMetadataOptions: metadata, cpuOptions: cpu } = spec;
  const Tags = tagsOf(spec, machine);
  return {
    ClientToken: token,
    MinCount: 1,
    MaxCount: 1,
    ImageId: spec.ami,
    InstanceType: spec.machineType as _InstanceType,
    IamInstanceProfile: { Name: spec.iam.name, Arn: spec.iam.arn },
    KeyName: spec.keyName,
    UserData: requireUserData(secret).toString('base64'),
    TagSpecifications: (['instance', 'volume', 'network-interface'] as const).map((ResourceType) => ({
      ResourceType,
      Tags,
    })),
    BlockDeviceMappings: disksOf(spec, rootDeviceName),
    NetworkInterfaces: interfacesOf(spec),
    MetadataOptions: metadata && {
      HttpEndpoint: metadata.httpEndpoint,
      HttpProtocolIpv6: metadata.httpProtocolIpv6,
      HttpTokens: metadata.httpTokens,
      HttpPutResponseHopLimit: metadata.httpPutResponseHopLimit,
    },
    CpuOptions: cpu && { CoreCount: cpu.coreCount, ThreadsPerCore: cpu.threadsPerCore, AmdSevSnp: cpu.amdSevSnp },
    CapacityReservationSpecification: reservationOf(spec),
    InstanceMarketOptions: marketOf(spec),
    Placement: placementOf(spec, machine),
  };
}

function tagsOf(spec: ProviderSpec, { metadata }: MachineIdentity): Tag[] {
  return Object.entries({ ...spec.tags, [nameTag]: metadata.name, [namespaceTag]: metadata.namespace })
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([Key, Value]) => ({ Key, Value }));
}

function disksOf({ blockDevices }: ProviderSpec, rootDeviceName: string | undefined): BlockDeviceMapping[] {
  return blockDevices.map(({ deviceName, ebs }) => ({
    DeviceName: blockDevices.length === 1 || deviceName === rootDevice ? rootDeviceName : deviceName,
    Ebs: {
      VolumeType: ebs.volumeType,
      VolumeSize: ebs.volumeSize,
      Iops: ebs.iops || undefined,
      Throughput: ebs.throughput,
      Encrypted: ebs.encrypted,
      DeleteOnTermination: ebs.deleteOnTermination,
      SnapshotId: ebs.snapshotID,
    },
  }));
}

function interfacesOf({ networkInterfaces }: ProviderSpec): InstanceNetworkInterfaceSpecification[] {
  return networkInterfaces.map((each, position) => ({
    SubnetId: each.subnetID,
    Groups: each.securityGroupIDs,
    AssociatePublicIpAddress: each.associatePublicIPAddress,
    Description: each.description,
    DeleteOnTermination: each.deleteOnTermination,
    DeviceIndex: each.deviceIndex ?? position,
    NetworkCardIndex: each.networkCardIndex,
    InterfaceType: each.interfaceType,
    Ipv6AddressCount: each.ipv6AddressCount,
    PrimaryIpv6: each.ipv6AddressCount === undefined ? undefined : each.primaryIpv6,
  }));
}

function reservationOf({ capacityReservation }: ProviderSpec): RunInstancesRequest['CapacityReservationSpecification'] {
  return (
    capacityReservation && {
      CapacityReservationPreference: capacityReservation.capacityReservationPreference as CapacityReservationPreference,
      CapacityReservationTarget: {
        CapacityReservationId: capacityReservation.capacityReservationId,
        CapacityReservationResourceGroupArn: capacityReservation.capacityReservationResourceGroupArn,
      },
    }
  );
}

function marketOf({ instanceMarketOptions, spotPrice }: ProviderSpec): InstanceMarketOptionsRequest | undefined {
  if (instanceMarketOptions) return { MarketType: instanceMarketOptions.marketType };
  if (spotPrice === undefined) return undefined;
  return { MarketType: 'spot', SpotOptions: { SpotInstanceType: 'one-time', MaxPrice: spotPrice || undefined } };
}

function placementOf({ placement }: ProviderSpec, machine: MachineIdentity): Placement | undefined {
  if (placement) {
    const { tenancy, affinity, hostId, partitionNumber, groupId } = placement;
    return { Tenancy: tenancy, Affinity: affinity, HostId: hostId, PartitionNumber: partitionNumber, GroupId: groupId };
  }
  const annotation = machine.spec?.nodeTemplate?.metadata?.annotations?.[placementAnnotation];
  if (!annotation) return undefined;
  try {
    return ec2Placement.parse(JSON.parse(annotation)) as Placement;
  } catch (error) {
    throw new DriverError('Internal', `the annotation ${placementAnnotation} is not an EC2 Placement in JSON`, {
      cause: error,
    });
  }
}
