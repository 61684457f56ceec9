/** The webhooks, with no server and no queue behind them. */
import { addAdmission } from '../../webhooks/admission.ts';
import { createApp } from '../../webhooks/app.ts';
import { addCron } from '../../webhooks/cron.ts';
import { addReconcile } from '../../webhooks/reconcile.ts';
import { addWatch } from '../../webhooks/watch.ts';

export function serve({ wake } = {}) {
  const woken = [];
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const dependencies = {
    ...{ token: 'main', sinkToken: 'sink', log },
    waker: { wake: wake ?? (async (wakeUps) => void woken.push(...wakeUps)) },
    notes: {
      getMany: async (names) => names.map((name) => (name === 'follower/default/n1' ? 'Machine/default/m' : undefined)),
    },
    maxMachines: 5000,
    serves: (namespace) => namespace === 'default',
    reviewClass: () => ({ problems: [], warnings: [] }),
  };
  const app = createApp(log);
  for (const add of [addAdmission, addWatch, addCron]) add(app, dependencies);
  addReconcile(app, dependencies, async () => ({}));
  const post = (url, payload, headers) =>
    app.inject({ method: 'POST', url, payload, headers: { authorization: 'Bearer main', ...headers } });
  const admit = async (resource, request) => {
    const write = { uid: 'u', operation: 'UPDATE', namespace: 'default', resource: { resource }, ...request };
    return (await post('/admission', { request: write })).json().response;
  };
  return { app, post, admit, woken, keys: () => [...new Set(woken.map(({ key }) => key))] };
}

export const event = (data, type = 'resource.update') => ({
  specversion: '1.0',
  type: `dev.knative.apiserver.${type}`,
  data,
});
