/** A cluster as it is in use: Node heartbeats, pods under disruption budgets, and a cloud that takes its time. */
import { watch } from '../../kube/client/watch.ts';
import { Deployments, PodDisruptionBudgets, Pods } from '../../kube/kinds/resources.ts';
import { until } from '../support/until.ts';
import { createFleet, maxSurge, measured } from './fleet.ts';
import { onSandbox, whileIdle } from './sandboxed.ts';

const machines = 20;
const podsPerNode = 10;
const apps = ['a', 'b', 'c', 'd'];
/** Of each app's pods. */
const maxUnavailable = 10;
const createSeconds = 30;
/** The virtual kubelet's. */
const podStartSeconds = 1;

const pods = machines * podsPerNode;
const mayBeDown = apps.length * maxUnavailable;

/** Each wave waits for its VMs, and then for its pods to start elsewhere, as many at a time as the budgets allow. */
const leastSeconds =
  (machines / maxSurge) * (createSeconds + Math.ceil((maxSurge * podsPerNode) / mayBeDown) * podStartSeconds);

async function deploy({ kube }, app) {
  const metadata = { namespace: 'default', name: app };
  const selector = { matchLabels: { app } };
  const containers = [{ name: app, image: 'app', resources: { requests: { cpu: '100m', memory: '128Mi' } } }];
  const template = { metadata: { labels: { app } }, spec: { containers } };
  await kube.create(Deployments, { metadata, spec: { replicas: pods / apps.length, selector, template } });
  await kube.create(PodDisruptionBudgets, { metadata, spec: { maxUnavailable, selector } });
}

function followReadyPods({ kube, ending }) {
  const ready = { uids: new Set(), fewest: 0 };
  const changed = (type, { metadata, status }) => {
    const isReady = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
    if (type !== 'DELETED' && isReady && !metadata.deletionTimestamp) ready.uids.add(metadata.uid);
    else ready.uids.delete(metadata.uid);
    ready.fewest = Math.min(ready.fewest, ready.uids.size);
  };
  const watcher = { listed: (pod) => changed('ADDED', pod), changed, failed() {} };
  void watch(kube, Pods, { namespace: 'default' }, watcher, ending);
  return ready;
}

export function realistic() {
  return onSandbox({ full: true }, async (sandbox) => {
    const providerSpec = { createDelay: `${createSeconds}s` };
    const fleet = await createFleet(sandbox, { providerSpec });
    await fleet.ns.createClass('next', { providerSpec });
    await fleet.up(machines);
    const ready = followReadyPods(sandbox);
    for (const app of apps) await deploy(sandbox, app);
    await until('every pod is Ready', () => ready.uids.size === pods, Boolean, { timeout: 300_000 });

    const idle = await whileIdle(sandbox);
    ready.fewest = ready.uids.size;
    const roll = await measured(sandbox, () => fleet.roll('next'));
    if (ready.fewest < pods - mayBeDown) throw new Error(`only ${ready.fewest} of ${pods} pods were Ready`);
    return { idle, roll: { ...roll, leastSeconds, machines, fewestReady: ready.fewest } };
  });
}
