import t from 'tap';
import { createApp } from '../../../webhooks/app.ts';
import { addPlaceholder } from '../../../webhooks/placeholder.ts';
import { aMachineClass, aNamespace, anUpstreamDeployment, aPlaceholder, aSecret } from '../../support/builders.ts';

const optedIn = aNamespace('default', { metadata: { labels: { 'extensions.gardener.cloud/millwright': 'true' } } });
const served = [optedIn, aSecret('millwright-target'), aMachineClass()];
const odd = [...served, aMachineClass('odd', { provider: 'Vsphere' })];

async function review(objects, request, url = '/placeholder/sink') {
  const list = async ({ kind }) => {
    if (objects instanceof Error) throw objects;
    return objects.filter((object) => object.kind === kind);
  };
  const control = { list, get: async (resource) => (await list(resource))[0] };
  const app = createApp({ error() {} });
  addPlaceholder(app, { token: 'main', sinkToken: 'sink' }, { control, providers: ['virtual'], image: 'idle' });
  const write = {
    uid: 'u',
    namespace: 'default',
    resource: { resource: 'deployments' },
    object: anUpstreamDeployment(),
  };
  const reply = await app.inject({ method: 'POST', url, payload: { request: { ...write, ...request } } });
  if (reply.statusCode !== 200) return reply.statusCode;
  const { allowed, patch, status } = reply.json().response;
  return allowed ? (patch ? 'replaced' : 'unchanged') : status.message;
}

t.test('upstream is replaced only in a shoot that we can serve', async (t) => {
  for (const [name, objects, request, expected] of [
    ['served', served, {}, 'replaced'],
    ['no target', [optedIn], {}, 'unchanged'],
    ['no label', [aNamespace(), served[1]], {}, 'unchanged'],
    ['no driver', odd, {}, 'unchanged'],
    ['an odd class does not bring upstream back', odd, { oldObject: aPlaceholder() }, 'replaced'],
    ['another Deployment', served, { object: anUpstreamDeployment({ metadata: { name: 'etcd' } }) }, 'unchanged'],
    ['a scale', served, { subResource: 'scale' }, 'unchanged'],
    ['no template', served, { object: anUpstreamDeployment({ spec: { template: undefined } }) }, /no spec\.template/],
    ['a failed read', new Error('timed out'), {}, /cannot tell.*timed out/],
    ['a namespace that cannot be', served, { namespace: 'No Such' }, 400],
  ]) {
    t.match(await review(objects, request), expected, name);
  }
  t.equal(await review(served, {}, '/placeholder'), 401);
});
