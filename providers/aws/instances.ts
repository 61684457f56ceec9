/** How instances are named, tagged and judged. */
import type { Instance } from '@aws-sdk/client-ec2';
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import type { Vm, VmState } from '../driver.ts';
import { DriverError } from '../errors.ts';
import type { SetUp } from './provider-spec.ts';

export const nameTag = 'Name';
export const namespaceTag = 'machine.sapcloud.io/namespace';

export const liveStates = ['pending', 'running', 'stopping', 'stopped'];

export function tagOf({ Tags }: Instance, key: string): string | undefined {
  return Tags?.find(({ Key }) => Key === key)?.Value;
}

export function hasEnded({ State }: Instance): boolean {
  return State?.Name === 'shutting-down' || State?.Name === 'terminated';
}

export function stateOf({ State }: Instance): VmState {
  return State?.Name === 'stopping' || State?.Name === 'stopped' ? 'stopped' : 'running';
}

export function tagKeysOf({ Tags = [] }: Instance): string[] {
  return Tags.map(({ Key }) => Key ?? '');
}

/** An instance with no namespace tag, as upstream makes them, is foreign to nobody. */
export function isForeign(instance: Instance, namespace: string): boolean {
  return (tagOf(instance, namespaceTag) || namespace) !== namespace;
}

export function isOwned(instance: Instance, keys: readonly string[], namespace: string): boolean {
  const present = tagKeysOf(instance);
  return keys.every((key) => present.includes(key)) && !isForeign(instance, namespace) && !hasEnded(instance);
}

export function providerIdOf(region: string, { InstanceId }: Instance): string {
  return `aws:///${region}/${InstanceId}`;
}

/** The region is absent where the id has something else in its place, as a Node's has a zone. */
export function parseProviderId(providerID: string): { region: string | undefined; instanceId: string } {
  const [place, instanceId] = providerID.split('/').slice(-2);
  if (place === undefined || !instanceId) {
    throw new DriverError(
      'InvalidArgument',
      `spec.providerID is not of the form aws:///REGION/INSTANCE: ${providerID}`,
    );
  }
  return { region: /^[a-z]{2,4}(-[a-z]{2,12}){1,2}-\d{1,2}$/.test(place) ? place : undefined, instanceId };
}

export function vmOf(region: string, instance: Instance): Vm {
  const { InstanceId, PrivateDnsName, PrivateIpAddress } = instance;
  if (!InstanceId || !PrivateDnsName) {
    throw new DriverError('Unavailable', `EC2 has not yet named the instance ${InstanceId ?? 'that it launched'}`);
  }
  const addresses = [{ type: 'InternalDNS', address: PrivateDnsName }];
  if (PrivateIpAddress) addresses.push({ type: 'InternalIP', address: PrivateIpAddress });
  return { providerID: providerIdOf(region, instance), nodeName: PrivateDnsName, addresses };
}

export type SetUpStep =
  | { readonly kind: 'allow-forwarding'; readonly interfaceId: string | undefined }
  | { readonly kind: 'assign-prefixes'; readonly interfaceId: string | undefined; readonly count: number };

export function asksForSetUp({ srcAndDstChecksEnabled, networkInterfaces }: SetUp): boolean {
  return !srcAndDstChecksEnabled || networkInterfaces.some(({ ipv6PrefixCount }) => ipv6PrefixCount);
}

/** Judged by interface, not by the instance's own flag, which shows only the first: a set-up cut short is finished. */
export function stepsLeft(setUp: SetUp, { NetworkInterfaces = [] }: Instance): SetUpStep[] {
  return NetworkInterfaces.flatMap((attached) => {
    const steps: SetUpStep[] = [];
    const { NetworkInterfaceId: interfaceId, InterfaceType, SourceDestCheck, Attachment, Ipv6Prefixes } = attached;
    if (InterfaceType === 'efa-only') return steps;
    if (!setUp.srcAndDstChecksEnabled && SourceDestCheck !== false && InterfaceType !== 'efa') {
      steps.push({ kind: 'allow-forwarding', interfaceId });
    }
    const wanted = setUp.networkInterfaces.find(
      ({ deviceIndex }, position) => (deviceIndex ?? position) === Attachment?.DeviceIndex,
    );
    const count = (wanted?.ipv6PrefixCount ?? 0) - (Ipv6Prefixes?.length ?? 0);
    if (count > 0) steps.push({ kind: 'assign-prefixes', interfaceId, count });
    return steps;
  });
}

export function ebsVolumeId({ csi, awsElasticBlockStore }: PersistentVolumeSpec): string | undefined {
  if (csi?.driver === 'ebs.csi.aws.com') return csi.volumeHandle || undefined;
  const id = awsElasticBlockStore?.volumeID;
  return id?.startsWith('aws://') ? /^aws:\/\/[^/]*\/+(vol-[^/]*)\/*$/.exec(id)?.[1] : id || undefined;
}
