import { modify } from '../../kube/client/modify.ts';
import {
  Events,
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  Namespaces,
  Nodes,
  Secrets,
} from '../../kube/kinds/resources.ts';
import { aMachine, aMachineClass, aMachineDeployment, aMachineSet, aSecret, merged } from './builders.ts';
import { until } from './until.ts';

export const phaseOf = (machine) => machine?.status?.currentStatus?.phase;

/** What a timeout shows of a machine. */
const summaryOf = (machine) =>
  `${machine.metadata.name}: ${phaseOf(machine)}, ${machine.status?.lastOperation?.description}`;

/** Makes a namespace with the class and Secret that the builders refer to, and gives a handle on what is in it. */
export async function createNamespace({ kube, cloud }, namespace, { providerSpec = {}, secret } = {}) {
  const ns = handleOn({ kube, cloud }, namespace);
  await kube.create(Namespaces, { metadata: { name: namespace } });
  await kube.create(Secrets, aSecret(undefined, merged({ metadata: { namespace } }, secret)));
  await ns.createClass(undefined, { providerSpec });
  return ns;
}

export function handleOn({ kube, cloud }, namespace) {
  const here = (overrides) => ({ ...overrides, metadata: { namespace, ...overrides?.metadata } });
  const list = (resource) => kube.list(resource, { namespace });
  const get = (resource, name) => kube.get(resource, { namespace, name });
  const existing = async (resource, name) => {
    const object = await get(resource, name);
    if (!object) throw new Error(`There is no ${resource.kind} ${namespace}/${name}`);
    return object;
  };

  const ns = {
    name: namespace,
    get,
    list,
    machine: (name) => get(Machines, name),
    machines: () => list(Machines),
    sets: () => list(MachineSets),
    events: () => list(Events),
    vms: () => cloud.vms(namespace),
    liveVms: () => cloud.liveVms(namespace),

    createClass: (name, overrides) => kube.create(MachineClasses, aMachineClass(name, here(overrides))),
    createMachine: (name, overrides) => kube.create(Machines, aMachine(name, here(overrides))),
    createSet: (name, overrides) => kube.create(MachineSets, aMachineSet(name, here(overrides))),
    createDeployment: (name, overrides) => kube.create(MachineDeployments, aMachineDeployment(name, here(overrides))),
    /** `change` is a function that edits the object in place, or overrides as for a builder. */
    async edit(resource, name, change) {
      const edit = typeof change === 'function' ? change : (draft) => Object.assign(draft, merged(draft, change));
      return modify(kube, resource, await existing(resource, name), edit);
    },
    scale: (name, replicas, resource = MachineDeployments) => ns.edit(resource, name, { spec: { replicas } }),
    delete: async (resource, name) => kube.delete(resource, await existing(resource, name)),

    /** Waits until the namespace has exactly this many machines, all Running, and gives them. */
    async untilRunning(count, options) {
      let machines;
      const isRunning = (machine) => phaseOf(machine) === 'Running' && !machine.metadata.deletionTimestamp;
      const read = async () => {
        machines = await ns.machines();
        return machines.map(summaryOf);
      };
      const done = () => machines.length === count && machines.every(isRunning);
      await until(`${namespace} has ${count} machines, all Running`, read, done, options);
      return machines;
    },
    /** Waits until the machine is in this phase, and gives it. */
    untilPhase: (name, phase, options) =>
      until(
        `${namespace}/${name} is ${phase}`,
        () => ns.machine(name),
        (machine) => phaseOf(machine) === phase,
        options,
      ),
    untilGone: (resource, name, options) =>
      until(
        `${resource.kind} ${namespace}/${name} is gone`,
        () => get(resource, name),
        (object) => !object,
        options,
      ),

    /** Names every Machine, live VM, Node and bootstrap token that this namespace has caused. */
    async leftovers() {
      const [machines, vms, nodes, secrets] = await Promise.all([
        ns.machines(),
        ns.vms(),
        kube.list(Nodes),
        kube.list(Secrets, { namespace: 'kube-system' }),
      ]);
      const isOurNode = ({ metadata }) => vms.some((vm) => vm.nodeName === metadata.name);
      const isOurToken = ({ data }) => {
        const words = Buffer.from(data?.description ?? '', 'base64')
          .toString()
          .split(/[^\w-]+/);
        return vms.some((vm) => words.includes(vm.machine));
      };
      return [
        ...machines.map((machine) => `Machine ${summaryOf(machine)}`),
        ...vms.filter((vm) => !vm.deletedAt).map((vm) => `VM ${vm.providerID}`),
        ...nodes.filter(isOurNode).map(({ metadata }) => `Node ${metadata.name}`),
        ...secrets.filter(isOurToken).map(({ metadata }) => `Secret ${metadata.name}`),
      ];
    },
    untilNothingLeft: (options) =>
      until(`nothing is left of ${namespace}'s machines`, ns.leftovers, (left) => left.length === 0, options),
  };
  return ns;
}
