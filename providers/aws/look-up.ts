/** The ways of finding instances. None gives an instance of another namespace. */
import type { Instance } from '@aws-sdk/client-ec2';
import { second } from '../../kube/kinds/duration.ts';
import type { ClassRequest, MachineRequest } from '../driver.ts';
import { Deferred, DriverError, InProgress } from '../errors.ts';
import { requireTags } from '../shared/ownership.ts';
import type { Ec2 } from './ec2.ts';
import { hasEnded, isForeign, isOwned, liveStates, nameTag, parseProviderId, tagKeysOf, tagOf } from './instances.ts';
import { readOwnershipKeys } from './provider-spec.ts';

/** The filters only narrow the search. They take wildcards, so each result is checked here. */
export async function owned(ec2: Ec2, { machineClass }: ClassRequest, name?: string): Promise<Instance[]> {
  const keys = readOwnershipKeys(machineClass.providerSpec);
  const instances = await ec2.instances([
    ...(name === undefined ? [] : [{ Name: `tag:${nameTag}`, Values: [name] }]),
    ...keys.map((key) => ({ Name: 'tag-key', Values: [key] })),
    { Name: 'instance-state-name', Values: liveStates },
  ]);
  return instances.filter((instance) => isOwned(instance, keys, machineClass.metadata.namespace));
}

export async function named(ec2: Ec2, request: MachineRequest): Promise<Instance[]> {
  const { name } = request.machine.metadata;
  return (await owned(ec2, request, name)).filter((instance) => tagOf(instance, nameTag) === name);
}

export function only(instances: readonly Instance[]): Instance | undefined {
  if (instances.length < 2) return instances[0];
  const ids = instances.map(({ InstanceId }) => InstanceId).join(', ');
  throw new DriverError('OutOfRange', `several instances have this machine's name: ${ids}`);
}

/** A recorded instance is the machine's, whatever else has its name, and is given in any state. A live one must be tagged. */
export async function lookUp(ec2: Ec2, request: MachineRequest): Promise<Instance | undefined> {
  const { metadata, spec } = request.machine;
  if (!spec?.providerID) return only(await named(ec2, request));
  const instance = await ec2.instance(parseProviderId(spec.providerID).instanceId);
  if (instance && isForeign(instance, metadata.namespace)) {
    throw new DriverError('NotFound', `${spec.providerID} belongs to another namespace`);
  }
  if (instance && !hasEnded(instance)) {
    requireTags(spec.providerID, readOwnershipKeys(request.machineClass.providerSpec), tagKeysOf(instance));
  }
  return instance;
}

/** The token was used with other parameters, so an instance exists. Every failure keeps the caller on this token. */
export async function launchedWith(ec2: Ec2, token: string): Promise<Instance> {
  const instances = await ec2.instances([{ Name: 'client-token', Values: [token] }]).catch((error: Error) => {
    if (error instanceof Deferred) throw awaitInstance(error.waitMs);
    throw new DriverError(
      'Unavailable',
      `an earlier request launched an instance, which cannot be read: ${error.message}`,
    );
  });
  const instance = instances.find(({ ClientToken }) => ClientToken === token);
  if (!instance) throw awaitInstance();
  return instance;
}

export function awaitInstance(waitMs = 5 * second): InProgress {
  return new InProgress('EC2 does not show the new instance yet', 'launched', waitMs);
}
