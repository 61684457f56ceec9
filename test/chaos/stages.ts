/**
 * What the user asks for meanwhile. A stage moves on by one `step` before each fault, so that every fault finds work
 * under way. `finish` waits for the end, and gives what the ledger must show.
 */
import { MachineDeployments, Machines } from '../../kube/kinds/resources.ts';
import { Annotation, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { expiryOf } from '../../kube/rules/preservation.ts';
import { leaseMs } from '../../queue/redis/locks.ts';
import { className } from '../support/builders.ts';
import { until } from '../support/until.ts';

const pool = 'pool';
const nextClass = 'next';
const termMs = 3000;
const patience = { timeout: 180_000, every: 300 };
const forEver = Number.POSITIVE_INFINITY;

export const joinMs = 500;

/** The user, too, must outlast a restart of the API server. */
const insist = (what, act) => until(what, () => act().then(() => true), patience);
const share = (total, step, steps) => Math.round((total * step) / steps);
const budgetOf = (machines) => ({ maxSurge: Math.ceil(machines / 5), maxUnavailable: Math.ceil(machines / 20) });

/** Both classes hide a new VM for longer than a lease lasts, and one of them makes a VM for every create call. */
export async function openPool(sandbox, dice, machines) {
  const idempotent = dice.chance(0.5);
  const cloud = () => ({
    ...{ createDelay: '1s', deleteDelay: '500ms', joinDelay: `${joinMs}ms` },
    ...{ readLag: `${leaseMs + dice.between(1000, 2000)}ms`, showEarly: dice.chance(0.5) },
  });
  const ns = await sandbox.namespace({ name: 'chaos', providerSpec: { ...cloud(), idempotent } });
  await ns.createClass(nextClass, { providerSpec: { ...cloud(), idempotent: !idempotent } });
  await ns.createDeployment(pool, {
    spec: {
      replicas: 0,
      autoPreserveFailedMachineMax: machines,
      strategy: { rollingUpdate: budgetOf(machines) },
      template: { spec: { healthTimeout: '1s', machinePreserveTimeout: `${termMs}ms` } },
    },
  });
  return ns;
}

async function scaleUp({ ns, machines, steps }) {
  const limits = [];
  return {
    async step(step) {
      const most = share(machines, step + 1, steps);
      limits.push({ from: Date.now(), fewest: 0, most });
      await insist('the pool is scaled up', () => ns.scale(pool, most));
    },
    async finish() {
      await ns.untilRunning(machines, patience);
      return { made: machines, deleted: 0, limits, keptUntil: () => forEver };
    },
  };
}

async function rollout({ ns, machines, steps }) {
  const { maxSurge, maxUnavailable } = budgetOf(machines);
  const old = new Set((await ns.vms()).map(({ machine }) => machine));
  const untilMade = (count) =>
    until(`the rollout has made ${count} VMs`, async () => (await ns.vms()).length >= old.size + count, patience);
  const change = { spec: { template: { spec: { class: { name: nextClass } } } } };
  await insist('the template is changed', () => ns.edit(MachineDeployments, pool, change));
  return {
    step: (step) => untilMade(share(machines, step, steps)),
    async finish() {
      const isDone = (all) => all.every(({ spec }) => spec.class.name !== className);
      await until('no machine of the old template is left', ns.machines, isDone, patience);
      await ns.untilRunning(machines, patience);
      const limits = [{ from: 0, fewest: machines - maxUnavailable, most: machines + maxSurge }];
      return { made: machines, deleted: machines, limits, keptUntil: (machine) => (old.has(machine) ? 0 : forEver) };
    },
  };
}

/** One more machine falls ill at each step. It is preserved, on request or automatically, and then replaced. */
async function preservation({ sandbox, ns, machines, dice }) {
  const healthy = await ns.untilRunning(machines, patience);
  const keptUntil = new Map();
  const noteExpiries = (all) => {
    for (const machine of all.filter((each) => expiryOf(each) !== undefined)) {
      const { name } = machine.metadata;
      keptUntil.set(name, Math.max(keptUntil.get(name) ?? forEver, expiryOf(machine)));
    }
    return all;
  };
  return {
    async step() {
      const [victim] = healthy.splice(dice.between(0, healthy.length - 1), 1);
      if (!victim) return;
      const { name, labels } = victim.metadata;
      const request = { metadata: { annotations: { [Annotation.preserve]: 'when-failed' } } };
      if (dice.chance(0.5)) await insist('preservation is requested', () => ns.edit(Machines, name, request));
      // An outage can hide the exact expiry from us, but it is no earlier than this.
      keptUntil.set(name, Date.now() + termMs - 1000);
      await insist('a Node falls ill', () => sandbox.cloud.setNodeReady(labels.node, false));
      await ns.machines().then(noteExpiries, () => {});
    },
    async finish() {
      const ill = machines - healthy.length;
      const left = async () =>
        noteExpiries(await ns.machines())
          .filter(({ metadata }) => keptUntil.has(metadata.name))
          .map(({ metadata, status }) => ({ name: metadata.name, ...status?.currentStatus }));
      await until('every term has ended', left, ({ length }) => length === 0, patience);
      await ns.untilRunning(machines, patience);
      const limits = [{ from: 0, fewest: machines - ill, most: machines + ill }];
      return { made: ill, deleted: ill, limits, keptUntil: (machine) => keptUntil.get(machine) ?? forEver };
    },
  };
}

/** Down to one machine, which must be the preserved one, and then to none. */
async function scaleDown({ ns, machines, steps, dice }) {
  const { name: keeper } = dice.pick(await ns.untilRunning(machines, patience)).metadata;
  const annotations = { [Annotation.preserve]: 'now', [OwnAnnotation.preserveFor]: '1h' };
  await insist('a machine is preserved', () => ns.edit(Machines, keeper, { metadata: { annotations } }));
  await until(`${keeper} has an expiry`, async () => expiryOf(await ns.machine(keeper)), patience);
  const limits = [];
  const scaleTo = (fewest) => {
    limits.push({ from: Date.now(), fewest, most: machines });
    return insist('the pool is scaled down', () => ns.scale(pool, fewest));
  };
  return {
    step: (step) => scaleTo(machines - share(machines - 1, step + 1, steps)),
    async finish() {
      await ns.untilRunning(1, patience);
      const releasedAt = Date.now();
      await scaleTo(0);
      await ns.untilNothingLeft(patience);
      return { made: 0, deleted: machines, limits, keptUntil: (machine) => (machine === keeper ? releasedAt : 0) };
    },
  };
}

export const stages = { 'scale-up': scaleUp, rollout, preservation, 'scale-down': scaleDown };
