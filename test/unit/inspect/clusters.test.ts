/** What `status` and `why` say of a cluster as a whole, and of its classes and budgets. */
import t from 'tap';
import { settingsFromEnvironment } from '../../../cli/inspect/consents.ts';
import { selectClusters } from '../../../inspect/pages/cluster-filter.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { classVersionOf } from '../../../kube/rules/class-version.ts';
import { aMachineClass } from '../../support/builders.ts';
import { answer, budgetWith, consentIn, lastPass, now, overview, poolOf, status, why } from '../../support/fleet.ts';

const machine = 'Machine/default/web-0';
const inState = (state) => ({ default: { consent: consentIn(state) } });

t.test('status and why give each state, its cause, and the command that changes it', async (t) => {
  for (const [state, expected, health] of [
    ['active', /active\. .*no sign of upstream.* millwright queue pause -n default/, 'good'],
    ['paused', /paused\. .*moving house.* millwright queue resume -n default/, 'bad'],
    ['upstream', /upstream\. .*is upstream's.* millwright take-over -n default/, 'bad'],
    ['stopped', /stopped\. .*scaled to zero.* kubectl -n default scale .*--replicas=1/, 'bad'],
    ['unknown', /unknown\. .*leases is forbidden.* kubectl -n default auth can-i/, 'bad'],
  ]) {
    const [objects, facts] = [poolOf('web', ['Running']), inState(state)];
    t.match(status(objects, {}, { facts }).join('\n'), expected);
    t.equal(overview(objects, {}, facts).clusters[0].health, health);
    const explanation = why(machine, objects, { facts });
    t.match(answer(explanation, 'Cluster'), expected);
    t.match(answer(explanation, 'Next'), state === 'active' ? /first pass/ : /^Nothing, until/);
  }
});

t.test('a pass that waited for consent is forgotten once the namespace is active', async (t) => {
  const passes = { [machine]: lastPass('waiting', 'stopped', 'It is stopped.') };
  t.notMatch(status(poolOf('web', ['Running']), passes, { facts: inState('active') }).join(), 'stopped');
  t.match(status(poolOf('web', ['Running']), passes).join(), 'On hold: It is stopped.', 'but stands in for the state');
});

t.test("a deployment's own pause holds no cluster", async (t) => {
  const passes = { 'MachineDeployment/default/web': lastPass('waiting', 'paused', 'Its rollout is held.') };
  t.match(overview(poolOf('web', ['Running']), passes, inState('active')).clusters, [
    { health: 'good', deployments: [{ concerns: [{ reason: 'paused' }] }] },
  ]);
});

t.test('a stopped namespace with no machines is hibernated, and well', async (t) => {
  const passes = { 'ApiHealth/default/-': lastPass('waiting', 'api-freeze', 'The target is down.') };
  const text = status(poolOf('web', []), passes, { facts: inState('stopped') }).join('\n');
  t.match(text, 'State: stopped (hibernated).');
  t.notMatch(text, /down|✗|!!/);
  t.equal(overview(poolOf('web', []), passes, inState('stopped')).clusters[0].health, 'good');
});

t.test('pauses, spared VMs and shared failures get a notice each, or one for many clusters', async (t) => {
  const noticesFor = (count, factsOf, passes = {}) => {
    const names = Array.from({ length: count }, (_, at) => `c${at}`);
    const objects = [...names, 'other'].flatMap((name) => poolOf('web', ['Unknown', 'Unknown'], name));
    const facts = Object.fromEntries(names.map((name) => [name, factsOf(name)]));
    return status(objects, passes, { facts }).filter((line) => line.startsWith('!!'));
  };
  const paused = (name) => ({ consent: consentIn('paused', name), stateSince: now - 60_000 });
  t.match(noticesFor(2, paused), [/Namespace c0 has been paused for 1m\..*resume -n c0$/, /Namespace c1/]);
  t.same(noticesFor(200, paused), ['!! PAUSED !! 200 clusters are paused: c0, c1, c10 and others.']);
  t.match(
    noticesFor(1, () => ({ sparedVms: [{ reason: 'node-ready' }] })),
    [/SPARED VMS !! In c0, 1 VM .*its Node is Ready.* millwright orphans -n c0$/],
  );
  const silent = lastPass('waiting', 'shared-failure', 'Zone a is silent.');
  t.match(
    noticesFor(1, () => ({}), { 'Machine/c0/web-0': silent, 'Machine/c0/web-1': silent }),
    [/SHARED FAILURE !! In c0, 2 silent machines .*Zone a is silent/],
  );
});

t.test('a target that cannot be listed marks its own cluster only', async (t) => {
  const objects = ['cut-off', 'well'].flatMap((name) => poolOf('web', ['Running'], name));
  const passes = { 'Nodes/cut-off.target/-': lastPass('failed', 'nodes-unreadable', 'Its reply is too large.') };
  t.match(overview(objects, passes).clusters, [
    { health: 'bad', holds: [{ message: 'too large' }] },
    { health: 'good' },
  ]);
});

t.test('why tells every object of a cluster that its target is suspect, and both ways out', async (t) => {
  const passes = { [machine]: lastPass('waiting', 'target-suspect', 'https://wrong.test has none of the Nodes.') };
  for (const key of [machine, 'MachineDeployment/default/web']) {
    const explanation = why(key, poolOf('web', ['Unknown', 'Unknown']), { passes });
    t.match(answer(explanation, 'Why'), 'https://wrong.test');
    t.match(answer(explanation, 'Try'), /kubeconfig.*force-deletion=True/);
  }
});

t.test('machines of an older version of their class are named, with the way to replace them', async (t) => {
  const objects = poolOf('web', ['Running', 'Running', 'Running']);
  const madeFrom = (overrides) => ({ [OwnAnnotation.classVersion]: classVersionOf(aMachineClass('small', overrides)) });
  objects.at(-3).metadata.annotations = madeFrom({ providerSpec: { image: 'old' } });
  objects.at(-2).metadata.annotations = madeFrom({ metadata: { labels: { only: 'metadata' } } });
  const advice = /1 machine was made from an older version of its class\..* rollout restart web -n default$/m;

  const text = status(objects).join('\n');
  t.match(text, advice);
  t.match(text, /● web-0 {2}Running for 1m {2}older class\n.*● 2 Running/);
  for (const key of [
    machine,
    'MachineSet/default/web-r1',
    'MachineDeployment/default/web',
    'MachineClass/default/small',
  ]) {
    t.match(answer(why(key, objects), 'Outdated'), advice, key);
  }
  t.match(why('MachineClass/default/small', objects).olderClass, { count: 1, shown: [{ name: 'web-0' }] });
  t.equal(answer(why('Machine/default/web-1', objects), 'Outdated'), '');
  objects[1].status.updatedReplicas = 0;
  t.match(status(objects).join('\n'), /of its class\. A rollout is under way\.$/m, 'and only until one has begun');
});

t.test('a budget shows who has the turn, what waits, and until when', async (t) => {
  const nextWindow = formatTime(now + 3_600_000);
  const budget = budgetWith({ disrupted: 1, turn: 'db', waiting: [{ deployment: 'web' }], nextWindow });
  const objects = [...poolOf('web', ['Running']), budget];
  const expected = `1 disrupted, 0 more allowed; db has the turn; web waits; the next window opens at ${nextWindow}`;
  t.match(status(objects).join(), `● MachineDisruptionBudget zones  ${expected}`);
  t.equal(answer(why('MachineDeployment/default/web', objects), 'Budget'), `zones: ${expected}`);

  const broken = budgetWith({ conditions: [{ reason: 'Invalid', message: 'spec.windows[0].schedule is wrong' }] });
  t.match(status([broken]).join('\n'), /✗ MachineDisruptionBudget zones.*\n.*schedule is wrong/);
});

t.test("why gives a machine's hooks, and when it is too old", async (t) => {
  const objects = poolOf('web', ['Running']);
  objects[1].metadata.annotations = { [OwnAnnotation.maxAge]: '3h' };
  objects[3].metadata.annotations = { 'pre-drain.hook.machine.sapcloud.io/backup': 'hunter2' };
  const explanation = why(machine, objects);
  t.equal(answer(explanation, 'Hook'), 'pre-drain.hook.machine.sapcloud.io/backup');
  t.match(answer(explanation, 'Ages out'), /^in 2h /);
  t.equal(answer(why('MachineDeployment/default/web', objects), 'Max age'), '3h');
});

t.test("without Redis, the workers' variables say which namespaces the pool serves", async (t) => {
  for (const [env, expected] of [
    [{ MILLWRIGHT_NAMESPACE: '' }, [false, undefined, undefined]],
    [{ MILLWRIGHT_NAMESPACE: 'a, b', MILLWRIGHT_ALL_NAMESPACES: 'false' }, [true, ['a', 'b'], undefined]],
    [{ MILLWRIGHT_NAMESPACE: 'a', MILLWRIGHT_ALL_NAMESPACES: 'true' }, [true, undefined, undefined]],
    [{ MILLWRIGHT_NAMESPACE: 'a', MILLWRIGHT_GARDENER: '1' }, [true, undefined, { alsoServed: ['a'] }]],
  ]) {
    const { namesNamespaces, namespaces, gardener } = settingsFromEnvironment(env);
    t.strictSame([namesNamespaces, namespaces, gardener], expected);
  }
});

t.test('clusters are filtered by name, health and state, and sorted by trouble', async (t) => {
  const pools = {
    a: ['Running'],
    b: ['Failed'],
    c: ['Failed', 'Failed', 'Running'],
    d: ['Pending'],
    e: ['Running'],
    f: [],
  };
  const objects = Object.entries(pools).flatMap(([name, phases]) => poolOf('web', phases, name));
  const { clusters } = overview(
    objects,
    {},
    { e: { consent: consentIn('stopped') }, f: { consent: consentIn('stopped') } },
  );
  for (const [query, expected] of [
    [{}, 'ecbdaf'],
    [{ sort: 'name' }, 'abcdef'],
    [{ sort: 'size' }, 'cabdef'],
    [{ show: 'troubled' }, 'ecb'],
    [{ show: 'stopped' }, 'e'],
    [{ show: 'hibernated' }, 'f'],
    [{ name: ' D', show: 'constructor', sort: 'constructor' }, 'd'],
  ]) {
    t.equal(
      selectClusters(clusters, query)
        .map(({ namespace }) => namespace)
        .join(''),
      expected,
      JSON.stringify(query),
    );
  }
});
