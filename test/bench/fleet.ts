/** Deployments on the sandbox, and the moments at which the workloads count as done. */
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { watch } from '../../kube/client/watch.ts';
import { MachineDeployments, Machines, Nodes, Secrets } from '../../kube/kinds/resources.ts';
import { sum } from '../../kube/rules/replication.ts';
import { until } from '../support/until.ts';
import { startCounting } from './costs.ts';
import { seconds } from './figures.ts';

export const maxSurge = 10;
const timeout = 30 * 60_000;
/** Requests and CPU are counted this long past the end, so that late work is not left out. */
const afterMs = 6000;

export async function createFleet(sandbox, { deployments = 1, providerSpec } = {}) {
  const { kube } = sandbox;
  const ns = await sandbox.namespace({ providerSpec });
  const namespace = ns.name;
  const names = Array.from({ length: deployments }, (_, index) => `${namespace}-${index}`);
  const strategy = { rollingUpdate: { maxSurge, maxUnavailable: 0 } };
  for (const name of names) await ns.createDeployment(name, { spec: { replicas: 0, strategy } });
  await until('the sets exist', ns.sets, (sets) => sets.length === deployments);

  // Polling the API server would cost it about as much as the work that is being measured.
  const seen = new Map();
  const note = (deployment) => seen.set(deployment.metadata.name, deployment.status ?? {});
  const watcher = { listed: note, changed: (_, deployment) => note(deployment), failed() {} };
  void watch(kube, MachineDeployments, { namespace }, watcher, sandbox.ending);

  const when = (what, read) => until(what, read, { timeout, every: 5 });
  const total = (field) => sum([...seen.values()], (status) => status[field] ?? 0);
  const capped = () =>
    [...seen.values()]
      .flatMap((status) => status.conditions ?? [])
      .find(({ message }) => /--max-machines/.test(message));
  const patchAll = (spec) => pMap(names, (name) => kube.patch(MachineDeployments, { namespace, name }, { spec }));
  const none = async (resource, query) =>
    (await kube.list(resource, { ...query, limit: 1, metadataOnly: true })).length === 0;

  return {
    ns,
    async up(machines) {
      await patchAll({ replicas: machines / deployments });
      await when('all are available', () => capped() || total('availableReplicas') === machines);
      if (capped()) throw new Error(`${machines} machines cannot come up: ${capped().message}`);
    },
    async down() {
      await patchAll({ replicas: 0 });
      await when('the deployments are empty', () => total('replicas') === 0);
      await when('no Machine or Node is left', async () => (await none(Machines, { namespace })) && none(Nodes));
    },
    async roll(className) {
      const [{ metadata }] = await ns.machines();
      const labelSelector = `machine-template-hash=${metadata.labels['machine-template-hash']}`;
      await patchAll({ template: { spec: { class: { name: className } } } });
      await when('the rollout has begun', () => total('updatedReplicas') < total('replicas'));
      await when('the deployments are up to date', () => total('updatedReplicas') === total('replicas'));
      await when('no old Machine is left', () => none(Machines, { namespace, labelSelector }));
    },
    /** Outside the timed stretch. A VM goes before its Machine, so one that is left has leaked. */
    async checkNothingLeaked() {
      const tokens = await kube.list(Secrets, {
        namespace: 'kube-system',
        fieldSelector: 'type=bootstrap.kubernetes.io/token',
      });
      const vms = await ns.liveVms();
      if (vms.length + tokens.length > 0) throw new Error(`${vms.length} VMs and ${tokens.length} tokens were left`);
    },
  };
}

export async function measured(sandbox, work) {
  const stop = await startCounting(sandbox);
  const time = await seconds(work);
  await sleep(afterMs);
  return { seconds: time, ...(await stop()) };
}
