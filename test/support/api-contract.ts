/** What the reconcilers rely on an API server to do. The same checks run on the real one and on the one in memory. */
import { isBlockedByBudget } from '../../kube/client/errors.ts';
import {
  MachineClasses,
  MachineSets,
  Machines,
  Nodes,
  PodDisruptionBudgets,
  Pods,
  Secrets,
} from '../../kube/kinds/resources.ts';
import { aMachine, aMachineClass, aMachineSet, aNode, aPod, aSecret, merged, ownedBy } from './builders.ts';

const finalizers = ['example.com/hold'];
const running = { currentStatus: { phase: 'Running' } };
const conflict = { name: 'KubeError', status: 409, reason: 'Conflict' };
const invalid = { name: 'KubeError', status: 422, reason: 'Invalid' };
const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);

async function runningPod(api, namespace, name, overrides = {}) {
  const draft = merged(aPod(name, { metadata: { namespace }, spec: { nodeName: namespace } }), overrides);
  return api.updateStatus(Pods, { ...(await api.create(Pods, draft)), status: draft.status });
}

async function budget(api, namespace, name, disruptionsAllowed) {
  const spec = { selector: { matchLabels: { app: 'db' } }, minAvailable: 1 };
  const created = await api.create(PodDisruptionBudgets, { metadata: { namespace, name }, spec });
  const status = { observedGeneration: 1, disruptionsAllowed, currentHealthy: 2, desiredHealthy: 1, expectedPods: 2 };
  return api.updateStatus(PodDisruptionBudgets, { ...created, status });
}

/** Each check takes a test, a `KubeApi` and an empty namespace, whose name it also gives to its Node. */
export const contract = {
  async 'a create stamps the object, drops its status and refuses a taken name'(t, api, namespace) {
    const draft = aMachine('a', { metadata: { namespace, labels: {}, finalizers: [] }, status: running });
    const machine = await api.create(Machines, draft);
    t.match(machine.metadata, { uid: /./, resourceVersion: /./, creationTimestamp: /:\d\dZ$/, generation: 1 });
    t.same([machine.status, machine.metadata.labels, machine.metadata.finalizers], [undefined, undefined, undefined]);
    t.strictSame(await api.get(Machines, machine.metadata), machine);
    await t.rejects(api.create(Machines, draft), { status: 409, reason: 'AlreadyExists' });
    t.equal(await api.get(Machines, { namespace, name: 'absent' }), undefined);
  },

  async 'an update needs the current version of the same object'(t, api, namespace) {
    const old = await api.create(Machines, aMachine('a', { metadata: { namespace } }));
    const fresh = await api.update(Machines, merged(old, { spec: { providerID: 'x' } }));
    await t.rejects(api.update(Machines, merged(old, { spec: { providerID: 'y' } })), conflict);
    await t.rejects(api.updateStatus(Machines, { ...old, status: running }), conflict);
    await t.rejects(api.update(Machines, merged(fresh, { metadata: { resourceVersion: undefined } })), invalid);
    await api.delete(Machines, fresh);
    await t.rejects(api.update(Machines, fresh), { status: 404, reason: 'NotFound' });
    await api.create(Machines, aMachine('a', { metadata: { namespace } }));
    await t.rejects(api.update(Machines, fresh), conflict);
  },

  async 'a write that changes nothing keeps the version'(t, api, namespace) {
    const machine = await api.create(Machines, aMachine('a', { metadata: { namespace } }));
    const respelled = merged(machine, { metadata: { annotations: {}, finalizers: [] } });
    t.strictSame(await api.update(Machines, respelled), machine);
    t.strictSame(await api.updateStatus(Machines, machine), machine);
  },

  async 'only the spec and a deletion raise the generation'(t, api, namespace) {
    let set = await api.create(MachineSets, aMachineSet('a', { metadata: { namespace, finalizers } }));
    set = await api.update(MachineSets, merged(set, { metadata: { annotations: { a: 'b' } } }));
    set = await api.updateStatus(MachineSets, { ...set, status: { replicas: 1 } });
    t.equal(set.metadata.generation, 1);
    set = await api.update(MachineSets, merged(set, { spec: { replicas: 2 } }));
    t.equal(set.metadata.generation, 2);
    t.equal((await api.delete(MachineSets, set)).metadata.generation, 3);
    const machineClass = await api.create(MachineClasses, aMachineClass('a', { metadata: { namespace } }));
    t.equal((await api.update(MachineClasses, { ...machineClass, provider: 'other' })).metadata.generation, 2);
  },

  async 'status and the rest are written apart'(t, api, namespace) {
    const machine = await api.create(Machines, aMachine('a', { metadata: { namespace } }));
    const both = { metadata: { labels: { a: 'b' } }, spec: { providerID: 'x' }, status: running };
    const first = await api.updateStatus(Machines, merged(machine, both));
    t.same([first.metadata.labels, first.spec.providerID, first.status], [undefined, undefined, running]);
    const second = await api.update(Machines, { ...merged(first, both), status: {} });
    t.same([second.metadata.labels, second.spec.providerID, second.status], [{ a: 'b' }, 'x', running]);
  },

  async 'finalizers hold a deleted object, and none can be added'(t, api, namespace) {
    const machine = await api.create(Machines, aMachine('a', { metadata: { namespace, finalizers } }));
    const held = await api.delete(Machines, machine);
    t.match(held.metadata, { deletionTimestamp: /Z$/, finalizers });
    t.strictSame(await api.delete(Machines, machine), held);
    const more = { metadata: { finalizers: [...finalizers, 'example.com/late'] } };
    await t.rejects(api.update(Machines, merged(held, more)), invalid);
    await api.update(Machines, merged(held, { metadata: { finalizers: [] } }));
    t.equal(await api.get(Machines, machine.metadata), undefined);
    t.equal(await api.delete(Machines, machine), undefined);
  },

  async 'a delete spares a namesake, and on request an object that has changed'(t, api, namespace) {
    const old = await api.create(Machines, aMachine('a', { metadata: { namespace } }));
    const fresh = await api.updateStatus(Machines, { ...old, status: running });
    await t.rejects(api.delete(Machines, old, { ifUnchanged: true }), conflict);
    t.equal(await api.delete(Machines, fresh, { ifUnchanged: true }), undefined);
    const namesake = await api.create(Machines, aMachine('a', { metadata: { namespace } }));
    await t.rejects(api.delete(Machines, old), conflict);
    t.strictSame(await api.get(Machines, old.metadata), namesake);
  },

  async 'a list is sorted, and honours selectors and limits'(t, api, namespace) {
    for (const [name, labels] of Object.entries({ c: { pool: 'x' }, a: { pool: 'y', gpu: '' }, b: {} })) {
      await api.create(Machines, aMachine(name, { metadata: { namespace, labels } }));
    }
    const list = async (query) => namesOf(await api.list(Machines, { namespace, ...query })).join('');
    const expected = {
      '': 'abc',
      'pool=x': 'c',
      'pool!=x': 'ab',
      'pool in (x,y),!gpu': 'c',
      'pool notin (x,y)': 'b',
      gpu: 'a',
      'gpu=': 'a',
    };
    for (const [labelSelector, names] of Object.entries(expected)) t.equal(await list({ labelSelector }), names);
    t.equal(await list({ fieldSelector: 'metadata.name=b' }), 'b');
    t.equal(await list({ limit: 2 }), 'ab');
    await t.rejects(list({ labelSelector: 'pool in x' }), { status: 400 });
    await t.rejects(list({ fieldSelector: 'spec.providerID=x' }), { status: 400 });
    const [bare] = await api.list(Machines, { namespace, metadataOnly: true });
    t.same([bare.kind, bare.metadata.labels, bare.spec], ['Machine', { pool: 'y', gpu: '' }, undefined]);
  },

  async 'bad metadata is refused'(t, api, namespace) {
    const [one, other] = await Promise.all(
      ['one', 'other'].map((name) => api.create(MachineSets, aMachineSet(name, { metadata: { namespace } }))),
    );
    for (const metadata of [
      { name: 'Not_a_name' },
      { labels: { node: 'x'.repeat(64) } },
      { annotations: { big: 'x'.repeat(256 * 1024) } },
      { ownerReferences: [...ownedBy(one), ...ownedBy(other)] },
    ]) {
      await t.rejects(api.create(Machines, aMachine('a', { metadata: { namespace, ...metadata } })), invalid);
    }
  },

  async 'a Secret has neither generation nor status'(t, api, namespace) {
    const secret = await api.create(Secrets, aSecret('a', { metadata: { namespace } }));
    t.equal(secret.metadata.generation, undefined);
    await t.rejects(api.updateStatus(Secrets, secret), { status: 404 });
  },

  async 'a Node keeps its first status, drops empty values and refuses a repeated taint'(t, api, name) {
    const node = await api.create(Nodes, aNode(name));
    t.match(node.status.conditions, [{ type: 'Ready', status: 'True' }]);
    t.strictSame(await api.update(Nodes, { ...node, spec: { taints: [], unschedulable: false } }), node);
    const taint = { key: 'a', effect: 'NoSchedule' };
    await t.rejects(api.update(Nodes, { ...node, spec: { taints: [taint, { ...taint, value: 'b' }] } }), invalid);
    const both = { metadata: { annotations: { a: 'b' } }, spec: { unschedulable: true } };
    const written = await api.updateStatus(Nodes, merged(node, both));
    t.same([written.metadata.annotations, written.spec.unschedulable], [{ a: 'b' }, undefined]);
    await api.delete(Nodes, written);
  },

  async 'a Pod on a Node lingers for its grace period, unless that is cut short'(t, api, namespace) {
    const pod = await runningPod(api, namespace, 'bound');
    const loose = await api.create(Pods, aPod('loose', { metadata: { namespace } }));
    t.equal(loose.status.phase, 'Pending');
    t.same(namesOf(await api.list(Pods, { fieldSelector: `spec.nodeName=${namespace}` })), ['bound']);
    t.equal(await api.delete(Pods, loose), undefined);
    t.equal((await api.delete(Pods, pod)).metadata.deletionGracePeriodSeconds, 30);
    t.equal(await api.delete(Pods, pod, { gracePeriodSeconds: 0 }), undefined);
    t.same(await api.list(Pods, { namespace }), []);
  },

  async 'an eviction spends the budget, and is refused once that is spent'(t, api, namespace) {
    const guarded = { metadata: { labels: { app: 'db' } } };
    const first = await runningPod(api, namespace, 'first', guarded);
    const second = await runningPod(api, namespace, 'second', guarded);
    const pending = await runningPod(api, namespace, 'pending', { ...guarded, status: { phase: 'Pending' } });
    const { metadata } = await budget(api, namespace, 'db', 1);
    await api.evict(first);
    t.equal((await api.get(PodDisruptionBudgets, metadata)).status.disruptionsAllowed, 0);
    const refusal = await api.evict(second).catch((error) => error);
    t.same([refusal.status, isBlockedByBudget(refusal)], [429, true]);
    await api.evict(first);
    await api.evict(pending);
    const left = (await api.list(Pods, { namespace })).filter((pod) => !pod.metadata.deletionTimestamp);
    t.same(namesOf(left), ['second']);
    await budget(api, namespace, 'another', 1);
    await t.rejects(api.evict(second), { status: 500 });
  },

  async 'an eviction spares a namesake'(t, api, namespace) {
    const old = await runningPod(api, namespace, 'a');
    await api.delete(Pods, old, { gracePeriodSeconds: 0 });
    await t.rejects(api.evict(old), { status: 404 });
    const namesake = await runningPod(api, namespace, 'a');
    await t.rejects(api.evict(old), conflict);
    t.strictSame(await api.get(Pods, old.metadata), namesake);
  },
};
