import { Deployments, Namespaces } from '../../../kube/kinds/resources.ts';
import { clusterStatusNote } from '../../../kube/rules/cluster-status.ts';
import { aMachineClass, aMachineDeployment, aSecret } from '../../support/builders.ts';
import { isAboutConsent } from '../world/wire.ts';
import { createWorld } from '../world.ts';

export const running = (world, namespace?) =>
  world.machines(namespace).filter(({ status }) => status?.currentStatus?.phase === 'Running');

export function fleetIn(namespace, replicas, name = 'web') {
  const metadata = { namespace };
  return [
    aSecret(undefined, { metadata }),
    aMachineClass(undefined, { metadata }),
    aMachineDeployment(name, { metadata, spec: { replicas } }),
  ];
}

/** A deployment whose machines all run, in a world that has come to rest. */
export async function withFleet({ objects = [], ...options } = {}, replicas = 3) {
  const world = createWorld(options);
  world.add(...objects, ...fleetIn('default', replicas));
  await world.until(() => running(world).length === replicas);
  await world.run({ minutes: 5 });
  return world;
}

export const scalePlaceholder = (world, replicas) =>
  world.edit(Deployments, 'machine-controller-manager', { spec: { replicas } });

export const annotate = (world, name, value, namespace = 'default') =>
  world.edit(Namespaces, namespace, { metadata: { annotations: { [`machine.sapcloud.io/${name}`]: value } } });

export const annotation = (world, name) =>
  world.get(Namespaces, 'default').metadata.annotations?.[`machine.sapcloud.io/${name}`];

export const stateOf = (world, namespace = 'default') =>
  JSON.parse(world.redis.note(clusterStatusNote(namespace)) ?? '{}').consent?.state;

/** What was changed, but for the Namespace's own record. */
export const changes = ({ writes }) =>
  writes.filter((write) => !isAboutConsent(write)).map(({ verb, kind, name }) => `${verb} ${kind} ${name}`);

export const passesOver = (requests, kind) => requests.filter(({ key }) => key.startsWith(`${kind}/`));
