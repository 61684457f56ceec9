/** A sandbox that is a seed: Gardener's CRDs where they can be had, a provider's webhook, and upstream's shoot account. */
import { once } from 'node:events';
import { cpSync, existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { parse } from 'yaml';
import { workspace } from '../processes.ts';
import { startSandbox } from '../sandbox.ts';
import { upstreamCrds, upstreamData } from '../upstream.ts';

export const shootAccount = 'system:serviceaccount:kube-system:machine-controller-manager';
const gardenerCrds = join(upstreamData, 'gardener-crds');
export const hasGardenerCrds = existsSync(gardenerCrds);

export async function startSeed(t, options = {}) {
  const crds = hasGardenerCrds ? workspace(t).dir : undefined;
  for (const from of crds ? [upstreamCrds, gardenerCrds] : []) cpSync(from, crds, { recursive: true });
  const sandbox = await startSandbox(t, { gardener: true, crds, ...options });
  const create = async (items) => {
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    const { code, stderr } = await sandbox.kubectl(['create', '--validate=false', '--filename=-'], { input });
    if (code !== 0) throw new Error(stderr);
  };
  const { cluster } = parse(readFileSync(sandbox.kubeconfig, 'utf8')).clusters[0];
  await create([scrapeConfigDefinition, ...upstreamAccount(), ...(await providerWebhooks(t, sandbox, cluster))]);
  const { stdout } = await sandbox.kubectl(['-n', 'kube-system', 'create', 'token', 'machine-controller-manager']);
  /** Every shoot's API server is the seed's own, with the rights that Gardener gives upstream in a shoot. */
  return { ...sandbox, shootAccess: { cluster, token: stdout.trim() } };
}

const scrapeConfigDefinition = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'scrapeconfigs.monitoring.coreos.com' },
  spec: {
    group: 'monitoring.coreos.com',
    scope: 'Namespaced',
    names: { kind: 'ScrapeConfig', plural: 'scrapeconfigs' },
    versions: [
      {
        ...{ name: 'v1alpha1', served: true, storage: true },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

function upstreamAccount() {
  const name = 'machine-controller-manager';
  const apiGroup = 'rbac.authorization.k8s.io';
  const rule = (group, resources, verbs) => ({ apiGroups: [group], resources, verbs });
  const all = ['create', 'delete', 'get', 'list', 'patch', 'update', 'watch'];
  const roles = {
    ClusterRole: [
      rule('', ['nodes', 'nodes/status', 'pods', 'persistentvolumes', 'persistentvolumeclaims'], all),
      rule('', ['pods/eviction'], ['create']),
      rule('policy', ['poddisruptionbudgets'], ['list', 'watch']),
      rule('storage.k8s.io', ['volumeattachments'], ['delete', 'get', 'list', 'watch']),
    ],
    Role: [rule('', ['secrets'], ['create', 'delete', 'get', 'list'])],
  };
  const metadata = { name, namespace: 'kube-system' };
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    ...Object.entries(roles).flatMap(([kind, rules]) => [
      { apiVersion: `${apiGroup}/v1`, kind, metadata, rules },
      {
        ...{ apiVersion: `${apiGroup}/v1`, kind: `${kind}Binding`, metadata },
        roleRef: { apiGroup, kind, name },
        subjects: [{ kind: 'ServiceAccount', ...metadata }],
      },
    ]),
  ];
}

/** Adds the provider's sidecar. Webhooks run in the order of their names, and a Namespace's label picks one of two. */
async function providerWebhooks(t, sandbox, cluster) {
  const [cert, key] = ['tls.crt', 'tls.key'].map((name) => readFileSync(join(sandbox.dir, 'sandbox-state', name)));
  const sidecar = { name: 'provider', image: 'provider', volumeMounts: [{ name: 'kubeconfig', mountPath: '/access' }] };
  const server = createServer({ cert, key }, async (incoming, reply) => {
    const { request, ...review } = await json(incoming);
    const others = request.object.spec.template.spec.containers.filter(({ name }) => name !== sidecar.name);
    const changes = [{ op: 'replace', path: '/spec/template/spec/containers', value: [...others, sidecar] }];
    const patch = Buffer.from(JSON.stringify(changes)).toString('base64');
    reply.setHeader('content-type', 'application/json');
    reply.end(
      JSON.stringify({ ...review, response: { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch } }),
    );
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  t.teardown(() => server.closeAllConnections());
  return Object.entries({ first: 'gardener-extension-provider', last: 'zonal-provider' }).map(([order, name]) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name },
    webhooks: [
      {
        ...{ name: 'controlplane.example.com', admissionReviewVersions: ['v1'], sideEffects: 'None' },
        clientConfig: {
          url: `https://127.0.0.1:${server.address().port}`,
          caBundle: cluster['certificate-authority-data'],
        },
        namespaceSelector: { matchLabels: { sidecar: order } },
        rules: [
          { apiGroups: ['apps'], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['deployments'] },
        ],
      },
    ],
  }));
}
