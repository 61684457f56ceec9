/** Each workload gets a fresh sandbox, with default settings but for the flags that it names. */
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { expiryOf } from '../../kube/rules/preservation.ts';
import { until } from '../support/until.ts';
import { coldStart } from './cold-start.ts';
import { median, medians, progress, repeat } from './figures.ts';
import { createFleet, measured } from './fleet.ts';
import { idleClusters } from './idle-clusters.ts';
import { realistic } from './realistic.ts';
import { sameRequests } from './same-requests.ts';
import { onSandbox, whileIdle } from './sandboxed.ts';
import { smallCluster } from './small-cluster.ts';

function upAndDown(size, runs, { flags, deployments } = {}) {
  return onSandbox({ flags }, async (sandbox) => {
    const fleet = await createFleet(sandbox, { deployments });
    const results = await repeat(runs, async () => {
      const up = await measured(sandbox, () => fleet.up(size));
      const down = await measured(sandbox, () => fleet.down());
      await fleet.checkNothingLeaked();
      if (up.machinesMade + down.machinesMade !== size)
        throw new Error(`${up.machinesMade} Machines were made for ${size}`);
      progress(`${size}: ${up.seconds.toFixed(2)} s up, ${down.seconds.toFixed(2)} s down`);
      return { up, down };
    });
    return medians(results);
  });
}

function roll(runs) {
  return onSandbox({}, async (sandbox) => {
    const fleet = await createFleet(sandbox);
    await fleet.up(100);
    const results = await repeat(runs, async (run) => {
      await fleet.ns.createClass(`next-${run}`);
      const result = await measured(sandbox, () => fleet.roll(`next-${run}`));
      progress(`roll: ${result.seconds.toFixed(2)} s`);
      return result;
    });
    return medians(results);
  });
}

function idleMachines() {
  return onSandbox({}, async (sandbox) => {
    await (await createFleet(sandbox)).up(1000);
    return whileIdle(sandbox);
  });
}

async function scaleOut(runs) {
  const timeWith = (workers) =>
    onSandbox({ workers, flags: ['--concurrent-syncs=10'] }, async (sandbox) => {
      const fleet = await createFleet(sandbox, { providerSpec: { createDelay: '2s' } });
      const times = await repeat(runs, async () => {
        const up = await measured(sandbox, () => fleet.up(200));
        progress(`with ${workers}: ${up.seconds.toFixed(2)} s`);
        await fleet.down();
        return up;
      });
      return medians(times);
    });
  return { oneWorker: await timeWith(1), fourWorkers: await timeWith(4) };
}

/** Waiting holds no slot, so two-minute creates overlap however few slots there are. */
function longCreates() {
  return onSandbox({ flags: ['--concurrent-syncs=10'] }, async (sandbox) => {
    const fleet = await createFleet(sandbox, { providerSpec: { createDelay: '2m', inProgress: true } });
    const up = await measured(sandbox, () => fleet.up(200));
    const vms = (await fleet.ns.vms()).length;
    if (vms !== 200) throw new Error(`${vms} VMs were made for 200 machines`);
    return up;
  });
}

/** How long after its preservation has expired a failed machine's VM is deleted. */
function expiry(runs) {
  return onSandbox({}, async (sandbox) => {
    const ns = await sandbox.namespace({ providerSpec: { neverJoin: true } });
    const template = { spec: { creationTimeout: '2s', machinePreserveTimeout: '3s' } };
    const delays = await repeat(runs, async (run) => {
      const name = `doomed-${run}`;
      await ns.createDeployment(name, { spec: { replicas: 1, autoPreserveFailedMachineMax: 1, template } });
      const machine = await until('it is preserved', async () => (await ns.machines()).find(expiryOf));
      await ns.untilNothingLeft();
      const { deletedAt } = (await ns.vms()).find((vm) => vm.machine === machine.metadata.name);
      await ns.delete(MachineDeployments, name);
      return (Date.parse(deletedAt) - expiryOf(machine)) / 1000;
    });
    return { seconds: median(delays) };
  });
}

/** `limits` are the sizes for which a workload needs the bare client's time. */
export const workloads = {
  one: { limits: [1], run: (runs) => upAndDown(1, runs) },
  hundred: { limits: [100], run: (runs) => upAndDown(100, runs) },
  'same-requests': { limits: [1000], run: sameRequests },
  thousand: { limits: [1000], run: (runs) => upAndDown(1000, runs) },
  roll: { limits: [100], run: roll },
  realistic: { limits: [], run: realistic },
  'small-cluster': { limits: [], run: smallCluster },
  'ten-thousand': { limits: [], run: () => upAndDown(10_000, 1, { deployments: 10, flags: ['--max-machines=20000'] }) },
  'idle-machines': { limits: [], run: idleMachines },
  'idle-clusters': { limits: [], run: idleClusters },
  'scale-out': { limits: [], run: scaleOut },
  'long-creates': { limits: [], run: longCreates },
  expiry: { limits: [], run: expiry },
  'cold-start': { limits: [], run: coldStart },
};
