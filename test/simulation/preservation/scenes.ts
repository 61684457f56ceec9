import { minute, second } from '../../../kube/kinds/duration.ts';
import { MachineDeployments, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { phaseOf } from '../../../kube/rules/machine-state.ts';
import { annotationOf } from '../../../kube/rules/metadata.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import { expiryOf } from '../../../kube/rules/preservation.ts';
import { aMachine, aMachineClass, aMachineDeployment, aPod, aSecret, merged } from '../../support/builders.ts';
import { createWorld } from '../world.ts';

export const term = 10 * minute;
const { scaleDownDisabled, scaleDownDisabledByUs } = Annotation;

export function stage(options = {}) {
  const settings = { machineHealthTimeout: 5 * second, machinePreserveTimeout: term };
  const world = createWorld(merged({ target: 'separate', settings }, options));
  world.add(aSecret(), aMachineClass());
  const machine = (name = 'm') => world.get(Machines, name);
  const node = (name = 'm') => world.get(Nodes, name);
  const settle = () => world.run({ seconds: 2 });
  const change = async (resource, name, overrides) => {
    world.edit(resource, name, overrides);
    await settle();
  };
  return {
    world,
    machine,
    node,
    settle,
    change,
    annotate: (resource, value, name = 'm') =>
      change(resource, name, { metadata: { annotations: { [Annotation.preserve]: value } } }),
    async fail(name = 'm') {
      world.setCondition(name, 'Ready', 'False');
      await world.until(() => phaseOf(machine(name)) === 'Failed');
      await settle();
    },
    async recover(name = 'm') {
      world.setCondition(name, 'Ready', 'True');
      await settle();
    },
    pod: (name, overrides) =>
      world.add(aPod(name, merged({ metadata: { labels: { app: name } }, spec: { nodeName: 'm' } }, overrides))),
    expiry: (name) => expiryOf(machine(name)),
    wishes: (name) => [machine(name), node(name)].map((each) => annotationOf(each, Annotation.preserve)),
    condition: (name) => conditionOf(node(name), 'Preserved'),
    taint: (name) => node(name).spec.taints?.find(({ key }) => key === TaintKey.preserved),
    pair: (name) => [scaleDownDisabled, scaleDownDisabledByUs].map((key) => annotationOf(node(name), key)),
    alarm: (name = 'm') => world.timers(`Machine/default/${name}`).find((each) => each.name === 'preserve-expiry')?.at,
    isAlive: (name) => world.cloud.liveVms.some((vm) => vm.machine === name),
  };
}

/** A running machine `m` that has no owner. */
export async function lone(overrides = {}, options = {}) {
  const here = stage(options);
  here.world.add(aMachine('m', overrides));
  await here.world.run({ seconds: 10 });
  return here;
}

/** A deployment `pool`, whose machines are a minute apart in age. `names` has the oldest first. */
export async function pool(replicas, limit, options = {}) {
  const here = stage(options);
  const { world } = here;
  world.add(aMachineDeployment('pool', { spec: { replicas: 0, autoPreserveFailedMachineMax: limit } }));
  const names = [];
  while (names.length < replicas) {
    world.edit(MachineDeployments, 'pool', { spec: { replicas: names.length + 1 } });
    await world.run({ minutes: 1 });
    names.push(world.machines().find(({ metadata }) => !names.includes(metadata.name)).metadata.name);
  }
  return { ...here, names, respec: (spec) => here.change(MachineDeployments, 'pool', { spec }) };
}

export const wishing = (value) => ({ metadata: { annotations: { [Annotation.preserve]: value } } });
export const none = [undefined, undefined];
