import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse, parseAllDocuments } from 'yaml';
import { parseHostOptions } from '../../hosts/options.ts';
import { extensionType } from '../../kube/kinds/gardener.ts';
import { Secrets } from '../../kube/kinds/resources.ts';
import { findPrograms } from '../../sandbox/programs.ts';
import { gardenletFor } from '../support/gardener/gardenlet.ts';
import { startNeighbours } from '../support/gardener/neighbours.ts';
import { startSeed } from '../support/gardener/seed.ts';
import { forbiddenRequests, scaleUpAndDown } from '../support/main-job.ts';
import { startPods } from '../support/pods.ts';
import { repository, run } from '../support/processes.ts';

const programs = await findPrograms({ helm: 'kubernetes-helm' });
const seed = await startSeed(t, { workers: 0, events: 'none' });
const chart = join(repository, 'deploy');
const home = { HELM_CACHE_HOME: seed.dir, HELM_CONFIG_HOME: seed.dir, HELM_DATA_HOME: seed.dir };
const helm = (args, values = {}) =>
  run(programs.helm, [...args, '--values=-'], {
    input: JSON.stringify(values),
    env: { ...home, KUBECONFIG: seed.kubeconfig },
  });
const documents = (text) => parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);

const isWebhookService = ({ kind, metadata }) => kind === 'Service' && metadata.name === 'millwright';

async function render(values, namespace = 'pool') {
  const { stdout, stderr } = await helm(['template', 'millwright', chart, `--namespace=${namespace}`], values);
  if (stderr) throw new Error(stderr);
  const objects = documents(stdout);
  const named = (kind, name) => objects.find((each) => each.kind === kind && each.metadata.name.startsWith(name));
  return { objects, named };
}

async function apply(items, ...flags) {
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  const { stderr } = await seed.kubectl(['apply', '--server-side', '--force-conflicts', '--filename=-', ...flags], {
    input,
  });
  // Warnings count, since that is how Pod Security objects to a Deployment.
  if (stderr) throw new Error(stderr);
}

const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
await apply(
  ['pool', 'extension', 'released', 'one', 'small'].map((name) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, labels },
  })),
);

const [operatorForm] = documents(readFileSync(join(chart, 'gardener/extension.yaml'), 'utf8'));
const fromGardenlet = {
  ...operatorForm.spec.deployment.extension.values,
  gardener: { version: 'v1.150.0', seed: { name: 'a' } },
};
const variants = {
  pool: {},
  'one namespace': {
    namespaces: ['one'],
    ownNodes: true,
    settings: { 'max-machines': 1000000, provider: ['a=https://a.example.com', 'b=https://b.example.com'] },
  },
  'external Redis': {
    redis: { bundled: false, url: 'rediss://redis.example.com' },
    image: { pullSecrets: ['registry'] },
  },
  'one process, and a worker that joins it': { run: { enabled: true, workers: 1 } },
  extension: fromGardenlet,
  'extension with more namespaces': { gardener: { enabled: true }, namespaces: ['one'] },
};

await t.test('each variant lints, passes a server-side dry run, and gives its pods flags that they take', async (t) => {
  for (const [name, values] of Object.entries(variants)) {
    t.match(await helm(['lint', '--strict', chart], values), { code: 0 }, name);
    const { objects, named } = await render(values);
    await apply(objects, '--dry-run=server');
    const flags = Object.entries(named('ConfigMap', 'millwright').data).map(
      ([variable, value]) => `--${variable.replace('MILLWRIGHT_', '').replaceAll('_', '-').toLowerCase()}=${value}`,
    );
    const { template } = named('Deployment', values.run ? 'millwright-run' : 'millwright-serve').spec;
    const { args } = template.spec.containers[0];
    t.has(template.metadata.labels, objects.find(isWebhookService).spec.selector);
    t.ok(args.includes('--admission-port=8443'));
    t.equal(objects.filter(({ kind }) => kind === 'PodDisruptionBudget').length, values.run ? 2 : 3);
    const { settings } = parseHostOptions([...flags, ...args.slice(1), '--redis-url=redis://redis']);
    t.equal(settings.gardener !== undefined, values.gardener !== undefined);
    t.same(settings.gardener?.alsoServed ?? settings.namespaces ?? [], values.namespaces ?? []);

    const { data } = named('Secret', 'millwright-webhook');
    const certificate = new X509Certificate(Buffer.from(data['tls.crt'], 'base64'));
    t.ok(certificate.checkHost('millwright.pool.svc'));
    for (const { clientConfig } of objects.flatMap(({ webhooks }) => webhooks ?? [])) {
      t.ok(certificate.verify(new X509Certificate(Buffer.from(clientConfig.caBundle, 'base64')).publicKey));
      t.equal(clientConfig.service.path.split('/')[2], atob(data['sink-token']));
    }
    t.equal(named('ClusterRole', 'millwright-target') !== undefined, values.ownNodes === true);
    t.equal(named('NetworkPolicy', 'millwright-redis') !== undefined, values.redis === undefined);
  }
});

await t.test('bad values are refused by name', async (t) => {
  for (const [values, stderr] of [
    [{ worker: { replicas: 'many' } }, /worker.replicas/],
    [{ namespace: 'one' }, /namespace/],
    [{ redis: { bundled: false } }, /give redis\.url/],
    [{ redis: { url: 'redis://elsewhere' } }, /redis\.bundled/],
    [{ webhook: { cert: 'only this' } }, /webhook\.ca/],
  ]) {
    t.match(await helm(['template', chart], values), { code: 1, stderr });
  }
});

await t.test('what gardenlet renders differently each time, it makes only once', async (t) => {
  const [first, second] = await Promise.all([render(fromGardenlet), render(fromGardenlet)]);
  const changed = first.objects.filter((object, at) => JSON.stringify(object) !== JSON.stringify(second.objects[at]));
  t.same(
    changed.map(({ metadata }) => metadata.annotations['resources.gardener.cloud/ignore']),
    Array(4).fill('true'),
  );
  t.ok(first.named('CustomResourceDefinition', 'machinedisruptionbudgets'), 'it brings the one CRD that a seed lacks');
});

await t.test('both registrations name our type, and this version of the chart', async (t) => {
  const [deployment, registration] = documents(
    readFileSync(join(chart, 'gardener/controller-registration.yaml'), 'utf8'),
  );
  const { version } = JSON.parse(readFileSync(join(repository, 'package.json'), 'utf8'));
  t.has(parse(readFileSync(join(chart, 'Chart.yaml'), 'utf8')), { version, appVersion: version });
  t.has(registration.spec.resources, [{ kind: 'Extension', type: extensionType }]);
  t.same(operatorForm.spec.resources, registration.spec.resources);
  t.equal(deployment.helm.ociRepository.ref.split(':')[1], version);
  t.same(operatorForm.spec.deployment.extension.helm.ociRepository, deployment.helm.ociRepository);
});

await t.test('an upgrade keeps the generated secrets', async (t) => {
  // The sandbox has made the roles already. Nothing is written in `one`, so the webhook's Service is never called.
  const upgrade = () =>
    helm(['upgrade', '--install', 'millwright', chart, '--namespace=released', '--take-ownership'], {
      namespaces: ['one'],
    });
  const secrets = () =>
    Promise.all(
      ['millwright', 'millwright-webhook'].map(
        async (name) => (await seed.kube.get(Secrets, { namespace: 'released', name })).data,
      ),
    );
  t.match(await upgrade(), { code: 0, stderr: /^$/ });
  const before = await secrets();
  t.match(await upgrade(), { code: 0, stderr: /^$/ });
  t.same(await secrets(), before);
});

for (const [namespace, values, prepare] of [
  ['pool', { namespaces: ['plain'], ownNodes: true }, async () => {}],
  ['small', { namespaces: ['alone'], ownNodes: true, run: { enabled: true } }, async () => {}],
  [
    'extension',
    fromGardenlet,
    async (t, ns) => {
      const gardenlet = gardenletFor(seed, ns.name);
      startNeighbours(t, seed, ns.name);
      await gardenlet.labelNamespace(true);
      await gardenlet.deployUpstream(0);
      await gardenlet.ask('reconcile');
      await gardenlet.untilAnswered('Create');
      await gardenlet.deployUpstream(1);
    },
  ],
]) {
  await t.test(`the release '${namespace}' does the main job under the rendered roles`, async (t) => {
    const ns = await seed.namespace({ name: values.namespaces?.[0] ?? 'shoot--chart' });
    const { objects, named } = await render(values, namespace);
    await apply(objects.filter(({ kind }) => /ServiceAccount|Role/.test(kind)));
    // Addresses inside a cluster give way to the sandbox's own.
    const { MILLWRIGHT_SINK_URL: _, ...settings } = named('ConfigMap', 'millwright').data;
    const env = { MILLWRIGHT_GARDENER: 'false', MILLWRIGHT_ALL_NAMESPACES: 'false', ...settings };
    const pods = Object.values(await startPods(seed, objects, ['--target-kubeconfig='], env));
    await prepare(t, ns);
    await scaleUpAndDown(t, seed, ns);
    for (const { user } of pods) t.same(forbiddenRequests(seed, user), [], user);
    await Promise.all(pods.map((pod) => pod.kill('SIGTERM')));
  });
}
