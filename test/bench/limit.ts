/** The limit: a bare client that makes only the writes which no controller could leave out, on an API server of its own. */
import pMap from 'p-map';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Finalizer } from '../../kube/kinds/wire-keys.ts';
import { aMachine, aNode, merged } from '../support/builders.ts';
import { startBareControlPlane } from '../support/servers.ts';
import { medians, progress, repeat, seconds } from './figures.ts';
import { inScope } from './scope.ts';

const concurrency = 50;

export function inPhase(machine, phase) {
  const lastUpdateTime = formatTime(Date.now());
  const lastOperation = { type: 'Create', state: 'Processing', description: phase, lastUpdateTime };
  return { ...machine, status: { currentStatus: { phase, lastUpdateTime }, lastOperation } };
}

async function bringUp(kube, name) {
  let machine = await kube.create(Machines, aMachine(name, { metadata: { finalizers: [Finalizer.manager] } }));
  machine = await kube.update(
    Machines,
    merged(machine, { metadata: { labels: { node: name } }, spec: { providerID: name } }),
  );
  machine = await kube.updateStatus(Machines, inPhase(machine, 'Pending'));
  const node = await kube.create(Nodes, aNode(name));
  return { node, machine: await kube.updateStatus(Machines, inPhase(machine, 'Running')) };
}

async function takeDown(kube, { machine, node }) {
  const deleting = await kube.delete(Machines, machine);
  await kube.delete(Nodes, node);
  await kube.update(Machines, merged(deleting, { metadata: { finalizers: [] } }));
}

async function upAndDown(kube, size, { bringUp, takeDown }) {
  const names = Array.from({ length: size }, (_, index) => `bare-${index}`);
  let fleet;
  const up = await seconds(async () => {
    fleet = await pMap(names, (name) => bringUp(kube, name), { concurrency });
  });
  return { up, down: await seconds(() => pMap(fleet, (each) => takeDown(kube, each), { concurrency })) };
}

/** Gives `{up, down}` in seconds for each size. */
export function measureLimits(sizes, runs, requests = { bringUp, takeDown }) {
  return inScope(async (t) => {
    const { kube } = await startBareControlPlane(t);
    await upAndDown(kube, 100, requests);
    const limits = {};
    for (const size of sizes) {
      limits[size] = medians(await repeat(runs, () => upAndDown(kube, size, requests)));
      progress(`a bare client, ${size}: ${limits[size].up.toFixed(2)} s up, ${limits[size].down.toFixed(2)} s down`);
    }
    return limits;
  });
}
