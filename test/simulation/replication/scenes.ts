/** Worlds with one set or deployment named `web`, and ways to look at them. */

import { MachineDeployments, MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer, Label, TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import { aMachineClass, aMachineDeployment, aMachineSet, aSecret } from '../../support/builders.ts';
import { phaseOf } from '../../support/namespace.ts';
import { createWorld } from '../world.ts';

export const setKey = 'MachineSet/default/web';
export const deploymentKey = 'MachineDeployment/default/web';

export const nameOf = (object) => object.metadata.name;
export const isLive = (machine) => !machine.metadata.deletionTimestamp;
export const liveNames = (world) => world.machines().filter(isLive).map(nameOf);
export const classesOf = (world) => world.machines().map(({ spec }) => spec.class.name);
export const annotation = (object, key) => object.metadata.annotations?.[key];

export const web = (world) => world.get(MachineDeployments, 'web');
export const condition = (world, type) => web(world).status?.conditions?.find((each) => each.type === type);
export const progress = (world) => condition(world, 'Progressing')?.reason;
export const setFor = (world, className) =>
  world.list(MachineSets).find(({ spec }) => spec.template.spec.class.name === className);
/** By class name. */
export const sizes = (world) =>
  Object.fromEntries(world.list(MachineSets).map(({ spec }) => [spec.template.spec.class.name, spec.replicas ?? 0]));
export const messages = (world, reason) => world.events(reason).map(({ message }) => message);

export const rolling = (maxSurge, maxUnavailable) => ({
  type: 'RollingUpdate',
  rollingUpdate: { maxSurge, maxUnavailable },
});
export const inPlace = (orchestrationType, maxSurge, maxUnavailable) => ({
  type: 'InPlaceUpdate',
  inPlaceUpdate: { orchestrationType, maxSurge, maxUnavailable },
});

/** The classes `small`, `large` and `huge` take ten seconds to join, and `broken` never does. */
export function emptyScene(options) {
  const world = createWorld(options);
  const classes = ['small', 'large', 'huge'].map((name) => aMachineClass(name, { providerSpec: { joinDelay: '10s' } }));
  world.add(aSecret(), classes, aMachineClass('broken', { providerSpec: { neverJoin: true } }));
  return world;
}

export async function withSet(spec, options) {
  const world = emptyScene(options);
  world.add(aMachineSet('web', { spec }));
  await world.run({ minutes: 1 });
  return world;
}

export async function withDeployment(spec, options) {
  const world = emptyScene(options);
  world.add(aMachineDeployment('web', { spec }));
  await world.run({ minutes: 1 });
  return world;
}

export const editWeb = (world, spec) => world.edit(MachineDeployments, 'web', { spec });
export const useClass = (world, name) => editWeb(world, { template: { spec: { class: { name } } } });
export const annotate = (world, resource, name, annotations) =>
  world.edit(resource, name, { metadata: { annotations } });

export async function rollTo(world, ...classNames) {
  for (const name of classNames) {
    useClass(world, name);
    await world.run({ minutes: 3 });
  }
}

export const webSet = (world) => world.get(MachineSets, 'web');
export const resize = (world, replicas) => world.edit(MachineSets, 'web', { spec: { replicas } });
export const creates = { verb: 'create', kind: 'Machine' };
export const deletes = { verb: 'delete', kind: 'Machine' };

/** Fails a machine as the health timeout would, with a Node that stays unhealthy. */
export function failMachine(world, name) {
  world.setCondition(name, 'Ready', 'False');
  const lastOperation = { type: 'HealthCheck', state: 'Failed', description: 'It was unhealthy' };
  world.edit(Machines, name, { status: { currentStatus: { phase: 'Failed' }, lastOperation } });
}

/** Keeps the present machines from disappearing, as a slow drain would, until the function that it gives is called. */
export function holdMachines(world) {
  const names = liveNames(world);
  const hold = 'example.com/hold';
  for (const name of names) world.edit(Machines, name, { metadata: { finalizers: [Finalizer.manager, hold] } });
  return () => {
    for (const name of names.filter((each) => world.get(Machines, each))) {
      world.edit(Machines, name, ({ metadata }) => {
        metadata.finalizers = metadata.finalizers.filter((each) => each !== hold);
      });
    }
  };
}

/** From now on, follows the most machines that exist and the fewest that are available, after every commit. */
export function watchBounds(world) {
  const bounds = { most: 0, fewestAvailable: Number.POSITIVE_INFINITY };
  world.control.watch(() => {
    const machines = world.control.view(Machines);
    const available = machines.filter((machine) => isLive(machine) && phaseOf(machine) === 'Running');
    bounds.most = Math.max(bounds.most, machines.length);
    bounds.fewestAvailable = Math.min(bounds.fewestAvailable, available.length);
  });
  return bounds;
}

/** Names what a rollout has put on each Node. */
export function marksOn(node) {
  const { labels = {}, annotations = {} } = node.metadata;
  const marks = [
    ...(node.spec.taints ?? []).map(({ key }) => key),
    ...[Label.candidateForUpdate, Label.selectedForUpdate, Label.updateResult].filter((key) => key in labels),
    ...[Annotation.scaleDownDisabled, Annotation.scaleDownDisabledByUs].filter((key) => key in annotations),
  ];
  return marks.map((key) => key.split('/')[1]);
}

export const marksOf = (world, name) => marksOn(world.get(Nodes, name));

/** Nothing is written and nothing has gone wrong unnoticed, even after Redis has been lost. */
export async function staysQuiet(t, world) {
  await world.run({ minutes: 3 });
  world.flushRedis();
  const { writes } = await world.run({ minutes: 3 });
  t.same(
    writes.map(({ verb, kind, name }) => `${verb} ${kind} ${name}`),
    [],
    'writes have stopped',
  );
  t.same(
    world.logs.filter(({ level }) => level === 'error'),
    [],
  );
}

export const selected = (world) =>
  world
    .nodes()
    .filter(({ metadata }) => metadata.labels?.[Label.selectedForUpdate])
    .map(nameOf);

/** Plays the agent that updates a Node once it is drained, and Gardener, which lifts the taint afterwards. */
export function runUpdater(world, resultFor = () => 'successful') {
  const updater = { updated: [], mostSelected: 0 };
  world.target.watch(({ before, after }) => {
    if (after?.kind !== 'Node') return;
    const name = nameOf(after);
    updater.mostSelected = Math.max(updater.mostSelected, selected(world).length);
    const isReady = (node) => conditionOf(node, 'InPlaceUpdate')?.reason === 'ReadyForUpdate';
    const isTainted = (node) => node?.spec?.taints?.some(({ key }) => key === TaintKey.criticalComponentsNotReady);
    const later = (ms, edit) => world.clock.after(ms, () => world.get(Nodes, name) && world.edit(Nodes, name, edit));
    if (isReady(after) && !isReady(before)) {
      updater.updated.push(name);
      later(20_000, { metadata: { labels: { [Label.updateResult]: resultFor(name) } } });
    }
    if (isTainted(after) && !isTainted(before)) {
      later(5000, ({ spec }) => {
        spec.taints = spec.taints.filter(({ key }) => key !== TaintKey.criticalComponentsNotReady);
      });
    }
  });
  return updater;
}
