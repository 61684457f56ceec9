/** What runs beside gardenlet in one shoot's namespace: upstream's pod, the Deployment controller, the token requestor. */
import { setTimeout as sleep } from 'node:timers/promises';
import { parse, stringify } from 'yaml';
import { modify, modifyStatus } from '../../../kube/client/modify.ts';
import { Deployments, Leases, Secrets } from '../../../kube/kinds/resources.ts';
import { anUpstreamLease, secretData } from '../builders.ts';

export const leaseSeconds = 4;
const name = 'machine-controller-manager';
/** Upstream's pod outlives its template by this long. */
const lingerMs = 1000;

export const runsUpstream = (deployment) =>
  deployment?.spec.replicas > 0 && deployment.spec.template.spec.containers.some((each) => each.name === name);

/** Fills a Secret that asks for upstream's account, and points it at `server` in place of the shoot's Service. */
export function issueToken({ kube, shootAccess }, secret, server = shootAccess.cluster.server) {
  const { labels = {}, annotations = {} } = secret.metadata;
  const asked = (key) => annotations[`serviceaccount.resources.gardener.cloud/${key}`];
  const request = [labels['resources.gardener.cloud/purpose'], labels['resources.gardener.cloud/class']]
    .concat(['name', 'namespace', 'inject-ca-bundle'].map(asked))
    .join();
  if (request !== `token-requestor,shoot,${name},kube-system,true`) return undefined;
  return modify(kube, Secrets, secret, (draft) => {
    const config = parse(Buffer.from(draft.data.kubeconfig, 'base64').toString());
    config.users[0].user.token = shootAccess.token;
    config.clusters[0].cluster = { ...shootAccess.cluster, server };
    draft.data = secretData({ kubeconfig: stringify(config) });
  });
}

/** Gives `upstreamSpells`, the `{from, to}` times in which upstream's pod ran, and `server`, which may be changed. */
export function startNeighbours(t, seed, namespace) {
  const { kube } = seed;
  const neighbours = { upstreamSpells: [], server: undefined, isUpstreamRunning: false };
  let wantedAt = 0;

  async function playUpstream() {
    const deployment = await kube.get(Deployments, { namespace, name });
    if (runsUpstream(deployment)) wantedAt = Date.now();
    const runs = Date.now() < wantedAt + lingerMs;
    if (runs && !neighbours.isUpstreamRunning) neighbours.upstreamSpells.push({ from: Date.now() });
    neighbours.isUpstreamRunning = runs;
    if (runs) {
      neighbours.upstreamSpells.at(-1).to = Date.now();
      const wanted = anUpstreamLease(Date.now(), {
        metadata: { namespace },
        spec: { leaseDurationSeconds: leaseSeconds },
      });
      const lease = await kube.get(Leases, wanted.metadata);
      await (lease ? kube.update(Leases, { ...lease, spec: wanted.spec }) : kube.create(Leases, wanted));
    }
    if (!deployment) return;
    const { replicas } = deployment.spec;
    const old = runs && !runsUpstream(deployment) ? 1 : 0;
    await modifyStatus(kube, Deployments, deployment, (draft) => {
      const counts = { replicas: replicas + old, updatedReplicas: replicas };
      draft.status = Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0));
    });
  }

  async function playTokenRequestor() {
    const secret = await kube.get(Secrets, { namespace, name: 'millwright-target' });
    if (secret) await issueToken(seed, secret, neighbours.server);
  }

  let isRunning = true;
  const loop = (async () => {
    // A write fails while the namespace is being deleted, as it would for the real ones.
    for (; isRunning; await sleep(400)) await Promise.allSettled([playUpstream(), playTokenRequestor()]);
  })();
  t.teardown(() => {
    isRunning = false;
    return loop;
  });
  return neighbours;
}
