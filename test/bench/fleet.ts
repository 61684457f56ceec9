/** Deployments on the sandbox, and the moments at which the workloads count as done. */
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { MachineDeployments, Machines, Nodes, Secrets } from '../../kube/kinds/resources.ts';
import { until } from '../support/until.ts';
import { startCounting } from './costs.ts';
import { seconds } from './figures.ts';

const timeout = 30 * 60_000;
/** Requests and CPU are counted this long past the end, so that late work is not left out. */
const afterMs = 6000;

export async function createFleet(sandbox, { deployments = 1, providerSpec } = {}) {
  const { kube } = sandbox;
  const ns = await sandbox.namespace({ providerSpec });
  const namespace = ns.name;
  const names = Array.from({ length: deployments }, (_, index) => `${namespace}-${index}`);
  const strategy = { rollingUpdate: { maxSurge: 10, maxUnavailable: 0 } };
  for (const name of names) await ns.createDeployment(name, { spec: { replicas: 0, strategy } });
  await until('the sets exist', ns.sets, (sets) => sets.length === deployments);

  let size = 0;
  // Looking costs the API server too, so the larger the fleet, the less often.
  const when = (what, read) => until(what, read, { timeout, every: Math.min(5 + size / 5, 500) });
  const patchAll = (spec) => pMap(names, (name) => kube.patch(MachineDeployments, { namespace, name }, { spec }));
  const none = async (resource, query) =>
    (await kube.list(resource, { ...query, limit: 1, metadataOnly: true })).length === 0;
  const total = async (field) =>
    (await ns.list(MachineDeployments)).reduce((sum, { status }) => sum + (status?.[field] ?? 0), 0);

  return {
    ns,
    async up(machines) {
      size = machines;
      await patchAll({ replicas: machines / deployments });
      await when('all are available', async () => (await total('availableReplicas')) === machines);
    },
    async down() {
      await patchAll({ replicas: 0 });
      await when('no Machine or Node is left', async () => (await none(Machines, { namespace })) && none(Nodes));
    },
    async roll(className) {
      const [{ metadata }] = await ns.machines();
      const labelSelector = `machine-template-hash=${metadata.labels['machine-template-hash']}`;
      await patchAll({ template: { spec: { class: { name: className } } } });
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
