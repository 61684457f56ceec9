/** Many clusters at rest, each with a target Secret of its own. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import pMap from 'p-map';
import { parse, stringify } from 'yaml';
import { Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { until } from '../support/until.ts';
import { progress } from './figures.ts';
import { onSandbox, whileIdle } from './sandboxed.ts';

export const clusters = Number(process.env.BENCH_CLUSTERS ?? 2000);

const patience = { every: 1000, timeout: 600_000 };

/** Stands in for every cluster's API server: under the path /NAMESPACE it shows the sandbox's with only that one's Node. */
async function startTargets(t, sandbox, server, nodeNames) {
  const [cert, key] = ['tls.crt', 'tls.key'].map((name) => readFileSync(join(sandbox.dir, 'sandbox-state', name)));
  // A connection that the API server has closed as idle would fail the list that reuses it.
  const agent = new Agent({ ca: cert, keepAlive: true, timeout: 30_000 });
  const proxy = createServer({ cert, key }, async (incoming, reply) => {
    const [, namespace, ...path] = incoming.url.split('/');
    const url = new URL(`/${path.join('/')}`, server);
    if (url.pathname === '/api/v1/nodes')
      url.searchParams.set('fieldSelector', `metadata.name=${await nodeNames.get(namespace)}`);
    const onward = request(url, { method: incoming.method, headers: incoming.headers, agent }, (answer) => {
      reply.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(answer, reply, () => {});
    });
    incoming.pipe(onward.on('error', () => reply.destroy()));
  });
  // A real API server keeps an idle connection for 90 seconds.
  proxy.keepAliveTimeout = 90_000;
  await once(proxy.listen(0, '127.0.0.1').unref(), 'listening');
  t.teardown(() => {
    proxy.closeAllConnections();
    agent.destroy();
  });
  return `https://127.0.0.1:${proxy.address().port}`;
}

export function idleClusters() {
  return onSandbox({}, async (sandbox, t) => {
    const kubeconfig = parse(readFileSync(sandbox.env.MILLWRIGHT_CONTROL_KUBECONFIG, 'utf8'));
    const [{ cluster }] = kubeconfig.clusters;
    const nodeNames = new Map();
    const targets = await startTargets(t, sandbox, cluster.server, nodeNames);

    async function addCluster(index) {
      const ns = await sandbox.namespace();
      // The virtual cloud names a Node after its Machine.
      nodeNames.set(
        ns.name,
        until('it has a Machine', async () => (await ns.machines())[0]?.metadata.name, patience),
      );
      cluster.server = `${targets}/${ns.name}`;
      await sandbox.kube.create(Secrets, {
        metadata: { namespace: ns.name, name: targetSecret.name },
        data: { [targetSecret.key]: Buffer.from(stringify(kubeconfig)).toString('base64') },
      });
      await ns.createDeployment(ns.name, { spec: { replicas: 1 } });
      await ns.untilRunning(1, patience);
      if ((index + 1) % 250 === 0) progress(`${index + 1} clusters are up`);
    }
    await pMap(Array(clusters).keys(), addCluster, { concurrency: 16 });
    // Long enough for the rarer periodic jobs, and for every watch to be renewed.
    return whileIdle(sandbox, 10);
  });
}
