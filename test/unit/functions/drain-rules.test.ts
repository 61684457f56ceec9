import t from 'tap';
import { describeBlockers, recheckAt } from '../../../functions/machine/drain/blockers.ts';
import {
  budgetOf,
  inEvictionOrder,
  isDrainable,
  isUnsatisfiable,
  nameOf,
  sharedClaims,
} from '../../../functions/machine/drain/pods.ts';
import { drainPolicyOf } from '../../../functions/machine/drain/policy.ts';
import { defaultSettings } from '../../../functions/runtime/settings.ts';
import { hour, minute } from '../../../kube/kinds/duration.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { aMachine, aNode, aPod } from '../../support/builders.ts';

const now = Date.parse('2026-06-01T12:00:00Z');
const ago = (minutes) => formatTime(now - minutes * minute);
const condition = (type, status, minutes) => ({ type, status, lastTransitionTime: ago(minutes) });
const nodeWith = (...conditions) => aNode('n', { status: { conditions } });
const policy = (occasion, machine, node) =>
  drainPolicyOf({ occasion, machine: aMachine('m', machine), node }, defaultSettings, now);
const isForced = (...args) => policy(...args).forcedAt <= now;

t.test('each occasion counts the drain timeout from its own start', async (t) => {
  const machine = { metadata: { deletionTimestamp: ago(1) }, status: { currentStatus: { lastUpdateTime: ago(2) } } };
  const node = nodeWith(condition('InPlaceUpdate', 'True', 3));
  t.equal(policy('deletion', machine, node).forcedAt, now - minute + 2 * hour);
  t.equal(policy('preservation', machine, node).forcedAt, now - 2 * minute + 2 * hour);
  t.equal(policy('in-place-update', machine, node).forcedAt, now - 3 * minute + 2 * hour);
  t.equal(policy('deletion', { ...machine, spec: { drainTimeout: '90s' } }, node).forcedAt, now + 30_000);
  t.equal(isForced('deletion', { ...machine, spec: { drainTimeout: '0s' } }, node), true);
});

t.test('each occasion has its own force label, and other values are ignored', async (t) => {
  const labelled = (occasion, key, value) =>
    isForced(occasion, { metadata: { deletionTimestamp: ago(0), labels: { [key]: value } } }, aNode('n'));
  for (const value of ['True', 'true', 'TRUE', 't', 'T', '1'])
    t.ok(labelled('deletion', 'force-deletion', value), value);
  for (const value of ['', 'yes', 'False', 'tRUE']) t.notOk(labelled('deletion', 'force-deletion', value), value);
  t.notOk(labelled('deletion', 'force-drain', 'True'));
  for (const occasion of ['in-place-update', 'preservation']) {
    t.ok(labelled(occasion, 'force-drain', 'True'));
    t.notOk(labelled(occasion, 'force-drain', 'true'));
    t.notOk(labelled(occasion, 'force-deletion', 'True'));
  }
});

t.test('five minutes of a dead kubelet or a read-only disk force a drain', async (t) => {
  for (const [type, status, minutes, forced] of [
    ['Ready', 'False', 6, true],
    ['Ready', 'Unknown', 6, true],
    ['Ready', 'False', 4, false],
    ['Ready', 'True', 60, false],
    ['ReadonlyFilesystem', 'True', 6, true],
    ['ReadonlyFilesystem', 'Unknown', 6, true],
    ['ReadonlyFilesystem', 'False', 60, false],
    ['DiskPressure', 'True', 60, false],
  ]) {
    t.equal(
      isForced('deletion', {}, nodeWith(condition(type, status, minutes))),
      forced,
      `${type} ${status} ${minutes}`,
    );
  }
  t.equal(policy('deletion', {}, nodeWith(condition('Ready', 'False', 4))).forcedAt, now + minute, 'known in advance');
  t.notOk(isForced('deletion', {}, nodeWith({ type: 'Ready', status: 'False' })), 'an undated one forces nothing');
});

t.test("the machine's copy of the conditions counts only when the Node is gone", async (t) => {
  const machine = { status: { conditions: [condition('Ready', 'False', 6)] } };
  t.ok(isForced('deletion', machine, undefined));
  t.notOk(isForced('deletion', machine, nodeWith()));
});

t.test('a pod gets as many attempts as both the retry limit and the timeout allow', async (t) => {
  const attempts = (spec) => policy('deletion', { spec }, undefined).maxAttempts;
  t.equal(attempts({}), 360);
  t.equal(attempts({ maxEvictRetries: 3 }), 3);
  t.equal(attempts({ maxEvictRetries: 0 }), 0);
  t.equal(attempts({ drainTimeout: '79s' }), 3);
  t.equal(attempts({ drainTimeout: '19s' }), 0);
});

t.test('only mirror pods and those that a DaemonSet controls stay', async (t) => {
  const owned = (kind, controller) => aPod('p', { metadata: { ownerReferences: [{ kind, controller }] } });
  t.notOk(isDrainable(aPod('p', { metadata: { annotations: { 'kubernetes.io/config.mirror': '' } } })));
  t.notOk(isDrainable(owned('DaemonSet', true)));
  t.ok(isDrainable(owned('DaemonSet', false)));
  t.ok(isDrainable(owned('ReplicaSet', true)));
  t.ok(isDrainable(aPod('p', { metadata: { namespace: 'kube-system' }, status: { phase: 'Succeeded' } })));
  t.ok(isDrainable(aPod('p', { spec: { volumes: [{ name: 'scratch', emptyDir: {} }] } })));
});

t.test('pods with claims go by priority, namespace and name, after any that is already stopping', async (t) => {
  const pod = (namespace, name, priority, deletionTimestamp) =>
    aPod(name, { metadata: { namespace, deletionTimestamp }, spec: { priority } });
  const pods = [
    pod('a', 'low', -1),
    pod('a-b', 'a'),
    pod('a', 'z', 0),
    pod('a', 'y'),
    pod('z', 'high', 9),
    pod('z', 'going', -5, ago(0)),
  ];
  t.same(inEvictionOrder(pods).map(nameOf), ['z/going', 'z/high', 'a/y', 'a/z', 'a-b/a', 'a/low']);
});

t.test('a claim is shared only between different pods of one namespace', async (t) => {
  const pod = (namespace, ...claims) =>
    aPod('p', {
      metadata: { namespace },
      spec: { volumes: claims.map((claimName) => ({ persistentVolumeClaim: { claimName } })) },
    });
  t.same(sharedClaims([pod('a', 'x', 'twice', 'twice'), pod('a', 'x', 'y'), pod('b', 'y')]), ['a/x']);
});

t.test('a budget is unsatisfiable only when it is current, fully healthy and still allows nothing', async (t) => {
  const hopeless = { observedGeneration: 2, expectedPods: 2, currentHealthy: 2, disruptionsAllowed: 0 };
  const judge = (change) => isUnsatisfiable({ metadata: { generation: 2 }, status: { ...hopeless, ...change } });
  t.ok(judge({}));
  for (const change of [
    { observedGeneration: 1 },
    { expectedPods: 0 },
    { currentHealthy: 1 },
    { disruptedPods: { other: ago(0) } },
    { disruptionsAllowed: 1 },
  ]) {
    t.notOk(judge(change), JSON.stringify(change));
  }
});

t.test("a pod's budget is the first that selects it", async (t) => {
  const budgets = [{}, { selector: { matchLabels: { app: 'db' } } }, { selector: {} }].map((spec) => ({ spec }));
  t.equal(budgetOf(aPod('p', { metadata: { labels: { app: 'db' } } }), budgets), budgets[1]);
  t.equal(budgetOf(aPod('p'), budgets), budgets[2]);
});

t.test('a description puts errors first and stays short however many pods remain', async (t) => {
  const waits = Array.from({ length: 100 }, (_, index) => ({ kind: 'waiting', text: `Wait ${index}` }));
  const holds = [...waits, { kind: 'blocked', text: 'Blocked.' }, { kind: 'error', text: 'Broken' }];
  t.equal(describeBlockers(holds), 'Broken. Blocked. Wait 0. 99 more pods remain.');
});

t.test('a wait is checked soon at first, and never less often than every five seconds', async (t) => {
  const pauses = [-hour, 0, 4000, hour].map((waited) => recheckAt(now - waited, now) - now);
  t.same(pauses, [250, 250, 1000, 5000]);
});
