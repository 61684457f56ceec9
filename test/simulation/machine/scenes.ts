/** Scenes for the tests of a single machine's life. */
import { Machines, Nodes, Secrets } from '../../../kube/kinds/resources.ts';
import { Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { aMachine, aMachineClass, aMachineDeployment, aSecret, merged } from '../../support/builders.ts';
import { createWorld, epoch } from '../world.ts';

/** When the machine is added: the first polls are over by then, and cause it no extra pass. */
export const start = epoch + 5000;
export const name = 'foo-machine';
export const key = `Machine/default/${name}`;

export const phaseOf = (machine) => machine?.status?.currentStatus?.phase;
export const isEffect = (request) => request.key === key && request.isWrite && request.system !== 'redis';
export const decode = (text) => Buffer.from(text, 'base64').toString();

/** A world with a class, its Secret and, unless `machine` is false, one machine that has not had a pass yet. */
export async function scene({ knobs = {}, machine = {}, machineClass = {}, secret = {}, ...options } = {}) {
  const world = createWorld(options);
  world.add(aSecret(undefined, secret), aMachineClass(undefined, merged({ providerSpec: knobs }, machineClass)));
  await world.run({ ms: start - epoch });
  if (machine) world.add(aMachine(name, merged({ metadata: { finalizers: [Finalizer.manager] } }, machine)));
  const read = () => world.get(Machines, name);
  return {
    world,
    machine: read,
    node: () => world.get(Nodes, `${knobs.nodeNamePrefix ?? ''}${name}`),
    phase: () => phaseOf(read()),
    operation: () => read()?.status?.lastOperation,
    tokens: () => world.target.list(Secrets, { namespace: 'kube-system' }),
    calls: (verb) => world.sent({ system: 'cloud', verb }),
    untilPhase: (phase, within?) => world.until(() => phaseOf(read()) === phase, within),
    untilGone: (within?) => world.until(() => !read(), within),
    leftovers: () => [
      ...world.machines().map(({ metadata }) => `Machine ${metadata.name}`),
      ...world.nodes().map(({ metadata }) => `Node ${metadata.name}`),
      ...world.cloud.liveVms.map(({ providerID }) => `VM ${providerID}`),
      ...world.target.list(Secrets, { namespace: 'kube-system' }).map(({ metadata }) => metadata.name),
    ],
  };
}

/** As `scene`, once the machine has joined and everything has come to rest. */
export async function running(options?) {
  const it = await scene(options);
  await it.untilPhase('Running');
  await it.world.run({ seconds: 10 });
  return it;
}

/** A deployment `web` whose machines have all joined. */
export async function fleet(replicas, options = {}) {
  const { world } = await scene({ machine: false, knobs: { joinDelay: '20s' }, ...options });
  world.add(aMachineDeployment('web', { spec: { replicas } }));
  await world.run({ minutes: 1 });
  return {
    world,
    names: world.machines().map(({ metadata }) => metadata.name),
    inPhase: (phase) => world.machines().filter((machine) => phaseOf(machine) === phase),
    entryOf: (machine) => world.entry(`Machine/default/${machine}`),
  };
}
