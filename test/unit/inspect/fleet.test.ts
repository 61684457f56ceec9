/** From objects and last passes to what `status` and `why` print. */
import { stripVTControlCharacters } from 'node:util';
import fc from 'fast-check';
import picocolors from 'picocolors';
import stringWidth from 'string-width';
import t from 'tap';
import { parseReference } from '../../../cli/inspect/reference.ts';
import { linesOf, toJson } from '../../../cli/inspect/terminal.ts';
import { whyText } from '../../../cli/inspect/why-text.ts';
import { phases } from '../../../inspect/fleet/concern.ts';
import { noticesOf } from '../../../inspect/fleet/notices.ts';
import { itemsOf, totalOf } from '../../../inspect/fleet/tree.ts';
import { relative, span } from '../../../inspect/fleet/wording.ts';
import { fleetView, waitingItems } from '../../../inspect/pages/fleet-view.ts';
import { hour, minute } from '../../../kube/kinds/duration.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { aMachineClass, aMachineDeployment, stored } from '../../support/builders.ts';
import {
  answer,
  deploymentOf,
  hostileText,
  lastPass,
  machineIn,
  now,
  obeyedByTerminals,
  overview,
  pipe,
  poolOf,
  rowsOf,
  setOf,
  staffed,
  status,
  why,
} from '../../support/fleet.ts';

t.test('status folds healthy machines, and names the troubled and the preserved', async (t) => {
  const web = deploymentOf('web', 4, { status: { replicas: 5, updatedReplicas: 3 } });
  const [retired, old, fresh] = [setOf(web, 8, 0), setOf(web, 9, 2), setOf(web, 10, 3, 2)];
  const preserved = { status: { currentStatus: { preserveExpiryTime: formatTime(now + 50 * hour) } } };
  const machines = [
    machineIn('Running', 'old-a', old),
    machineIn('Running', 'old-b', old, preserved),
    machineIn('Running', 'new-a', fresh),
    machineIn('Running', 'new-b', fresh),
    machineIn('Pending', 'new-c', fresh),
    machineIn('Running', 'loner', undefined, { metadata: { deletionTimestamp: formatTime(now - 5000) } }),
  ];
  const joining = lastPass('waiting', 'creation-timeout', 'It has not joined.', { deadline: now + 19 * minute });
  t.same(status([web, retired, old, fresh, ...machines], { 'Machine/default/new-c': joining }), [
    'default  6 machines: 4 Running, 1 Pending, 1 Terminating',
    '├─ ○ web  4/4 ready  rolling out ██████░░░░░░ 2/4',
    '│  ├─ ○ web-r10  2/3 ready  revision 10, class small',
    '│  │  ├─ ○ new-c  Pending for 1m',
    '│  │  │    It has not joined. (deadline in 19m)',
    '│  │  └─ ● 2 Running',
    '│  └─ ● web-r9  2/2 ready  revision 9, class small',
    '│     ├─ ● old-b  Running for 1m  preserved, 2d2h left',
    '│     └─ ● 1 Running',
    '└─ ○ loner  Terminating for 5s',
  ]);
});

t.test('a thousand machines with one trouble take a few lines, and hide no other trouble', async (t) => {
  const lines = status(poolOf('web', [...Array(1000).fill('CrashLoopBackOff'), 'Unknown']));
  t.ok(lines.length < 12);
  t.match(lines.join('\n'), /995 more like these.*\n.*web-1000 {2}Unknown/);
});

t.test('what holds a whole cluster is said once', async (t) => {
  const hold = lastPass('waiting', 'api-freeze', 'The target is down.');
  const objects = poolOf('web', ['Running', 'Running']);
  for (const keys of [['ApiHealth/default/-'], ['Machine/default/web-0', 'Machine/default/web-1']]) {
    const passes = Object.fromEntries(keys.map((key) => [key, hold]));
    const text = status(objects, passes).join('\n');
    t.same(text.match(/.*down.*/g), ['│ On hold: The target is down.']);
    t.match(text, '● 2 Running');
    t.equal(answer(why('MachineDeployment/default/web', objects, { passes }), 'Why'), hold.message);
  }
});

t.test('a periodic job is shown only when it fails', async (t) => {
  const text = status(poolOf('web', ['Running']), {
    'OrphanVms/default/-': lastPass('failed', 'retry', 'The cloud is down.'),
    'Secrets/default/-': lastPass('waiting', 'secrets', 'Keeps Secrets.'),
  }).join('\n');
  t.match(text, /✗ OrphanVms\n +The cloud is down/);
  t.notMatch(text, 'Secrets');
});

t.test('every machine is counted once, and named unless healthy, whatever owners are missing', async (t) => {
  const pool = fc.array(fc.constantFrom(...phases.filter((phase) => phase !== 'Creating'), undefined, 'toString'));
  const property = fc.property(fc.array(pool, { maxLength: 4 }), fc.infiniteStream(fc.boolean()), (pools, keep) => {
    const objects = pools
      .flatMap((each, index) => poolOf(`pool${index}`, each, `cluster${index % 2}`))
      .filter(({ kind }) => kind === 'Machine' || keep.next().value);
    const { clusters, phases: counts } = overview(objects);
    const named = clusters.flatMap(itemsOf).filter((item) => 'phase' in item);
    const unwell = pools.flat().filter((phase) => phase !== 'Running' && phase !== 'Available');
    return totalOf(counts) === pools.flat().length && named.length === unwell.length;
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1 }));
});

t.test('rows keep nothing of a provider spec, a template or an annotation', async (t) => {
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': 'hunter2' };
  const template = { metadata: { annotations }, spec: { nodeTemplate: { metadata: { annotations } } } };
  const objects = [
    stored(aMachineClass('small', { metadata: { annotations }, providerSpec: { password: 'hunter2' } })),
    stored(aMachineDeployment('web', { metadata: { annotations }, spec: { template } })),
    machineIn('Failed', 'one', undefined, { metadata: { annotations }, status: { lastKnownState: 'hunter2' } }),
  ];
  t.notMatch(JSON.stringify(rowsOf(objects)), 'hunter2');
});

t.test('foreign text never reaches a terminal as a command', async (t) => {
  const lastOperation = { state: 'Failed', description: hostileText };
  const machine = machineIn(hostileText, 'one', undefined, {
    spec: { providerID: hostileText },
    status: { lastOperation },
  });
  const passes = { 'Machine/default/one': lastPass('failed', hostileText, hostileText) };
  const explained = why('Machine/default/one', [machine], { passes, history: [{ at: now, text: hostileText }] });
  const outputs = [
    status([machine]).join('\n'),
    status([machine], passes).join('\n'),
    linesOf({ notices: [], ...explained }, whyText, pipe).join('\n'),
    toJson(explained, 2),
  ];
  for (const output of outputs) {
    t.notMatch(output, obeyedByTerminals);
    t.match(output, '</script> \\u001b]0;owned');
  }
  t.equal(JSON.parse(toJson(explained)).concerns[0].message, hostileText, 'JSON loses nothing');
  t.equal(JSON.parse(toJson(explained)).history[0].at, '2026-01-01T01:00:00.000Z');
});

t.test('a terminal gets colour, and lines that fit and stay inside the tree', async (t) => {
  const passes = { 'Machine/default/web-0': lastPass('failed', 'retry', `${'容量不足 '.repeat(20)}${'x'.repeat(90)}`) };
  const terminal = { colors: picocolors.createColors(true), width: 60, now };
  const lines = status(poolOf('web', ['CrashLoopBackOff', 'Running']), passes, { terminal });
  t.match(lines.join(), '\x1b[31m✗');
  t.ok(lines.every((line) => stringWidth(line) <= 60));
  const wrapped = lines.map(stripVTControlCharacters).filter((line) => /容|xx/.test(line));
  t.ok(wrapped.length > 3 && wrapped.every((line) => line.startsWith('      │    ')));
});

t.test('why says what happens next', async (t) => {
  const paused = (scope) => ({ ...staffed, pauses: [{ scope, since: now }] });
  const retry = lastPass('failed', 'retry', 'No room.', { failures: 3 });
  for (const [phase, pass, pool, expected] of [
    ['Running', lastPass('settled'), staffed, /^A routine pass in 30s/],
    ['CrashLoopBackOff', retry, staffed, /^Another attempt in 30s, after 3 failures\.$/],
    ['CrashLoopBackOff', { ...retry, dueAt: now - hour }, { pauses: [], workers: [] }, /now.*No worker is alive/],
    ['CrashLoopBackOff', retry, paused(undefined), /until the pause is lifted/],
    ['CrashLoopBackOff', retry, paused('default'), /until the pause is lifted/],
    ['CrashLoopBackOff', retry, paused('other'), /^Another attempt/],
    ['Failed', lastPass('settled'), staffed, /^Its set replaces it\.$/],
    [undefined, undefined, staffed, /^Its first pass/],
    ['Pending', undefined, undefined, /^$/],
  ]) {
    const passes = { 'Machine/default/web-0': pass };
    t.match(answer(why('Machine/default/web-0', poolOf('web', [phase]), { passes, pool }), 'Next'), expected);
  }
});

t.test('without Redis, why falls back on the objects', async (t) => {
  const status = { lastOperation: { state: 'Failed', description: 'ResourceExhausted: no room' } };
  const objects = [machineIn('CrashLoopBackOff', 'one', undefined, { status })];
  t.match(answer(why('Machine/default/one', objects, { pool: undefined }), 'Why'), /no room\n.*"small" does not exist/);

  const conditions = [{ type: 'Frozen', status: 'True', message: 'Too many machines.' }];
  const frozen = [stored(aMachineClass()), deploymentOf('web', 1, { status: { conditions } })];
  t.match(why('MachineDeployment/default/web', frozen, { pool: undefined }), {
    health: 'bad',
    concerns: [{ reason: 'frozen', message: 'Too many machines.' }],
  });
});

t.test('why leads from a deployment to its machines, worst first', async (t) => {
  const objects = [...poolOf('web', ['Running', ...Array(12).fill('Pending'), 'Failed']), ...poolOf('db', ['Failed'])];
  const { members, health } = why('MachineDeployment/default/web', objects);
  t.same([health, members.shown[0].name, members.count, members.more], ['bad', 'web-13', 13, 3]);
});

t.test('why tells who deleted a machine that is gone, and repeats no line', async (t) => {
  const texts = ['Deleted by MachineSet web: it failed.', 'DrainBlocked: A budget.', 'A budget. Forced soon.', 'Done.'];
  const history = texts.map((text) => ({ at: now, text }));
  const gone = why('Machine/default/one', [], { history });
  t.same([gone.exists, answer(gone, 'Why'), gone.history.length], [false, texts[0], 3]);
  t.match(answer(why('Machine/default/one', [], { history: history.slice(1) }), 'Why'), 'no record of deleting it');
});

t.test('why knows the cause of a deletion by its type, whatever its words', async (t) => {
  const history = [
    { at: now, text: 'Its Node was deleted, so the machine goes too.', type: 'deletion' },
    { at: now, text: 'Its VM and its Node are deleted.' },
  ];
  t.equal(answer(why('Machine/default/one', [], { history }), 'Why'), history[0].text);
  const untyped = [{ at: now, text: 'NodeDeleted: Deleted because its Node one was deleted.' }, history[1]];
  t.equal(answer(why('Machine/default/one', [], { history: untyped }), 'Why'), untyped[0].text, 'as 0.1.0 stored it');
});

t.test('a history gives a recurring line once, with its count', async (t) => {
  const history = ['Scaled up.', 'Surging.', 'Draining.', 'Surging.'].map((text, at) => ({ at, text }));
  t.same(why('MachineDeployment/default/web', [], { history }).history, [
    { at: 0, text: 'Scaled up.' },
    { at: 2, text: 'Draining.' },
    { at: 3, text: 'Surging. (2 times)' },
  ]);
});

t.test('notices tell of pauses that apply, and of work with no worker', async (t) => {
  const titles = (pool, namespace?) =>
    noticesOf({ pool: { ...staffed, ...pool }, passes: new Map(), clusters: [], namespace, now }).map(
      ({ title }) => title,
    );
  const pauses = [{ scope: 'one', since: now }];
  t.same([titles({ pauses }), titles({ pauses }, 'one'), titles({ pauses }, 'two')], [['Paused'], ['Paused'], []]);
  t.same(titles({ workers: [] }), [], 'scaled to zero');
  t.same(titles({ workers: [], oldestWaitingAt: now - 1000 }), [], 'starting');
  t.same(titles({ workers: [], oldestWaitingAt: now - minute }), ['No workers']);
  t.same(titles({ workers: [], oldestWaitingAt: now - minute, writeRefusal: 'OOM' }), ['Redis'], 'the cause alone');
  t.same(
    [-31_000, 29_000].map((clockSkewMs) => titles({ workers: [{ id: 'one', clockSkewMs }] })),
    [['Clock skew'], []],
  );
});

t.test('the page lists causes rather than the owners that wait on them', async (t) => {
  const passes = {
    'MachineDeployment/default/web': lastPass('waiting', 'machines-pending', 'Not all are there.'),
    'Machine/default/web-0': lastPass('failed', 'retry', 'No room.'),
    'MachineSet/default/db-r1': lastPass('waiting', 'replacement-hold', 'Soon.'),
  };
  const objects = [...poolOf('web', ['CrashLoopBackOff']), ...poolOf('db', ['Running'])];
  t.same([...waitingItems(overview(objects, passes)).keys()], ['retry', 'replacement-hold']);
});

t.test('a page that cannot show every cluster shows the troubled ones', async (t) => {
  const objects = Array.from({ length: 100 }, (_, at) => poolOf('web', [at === 99 ? 'Failed' : 'Running'], `c${at}`));
  const { clusters, bar } = fleetView(overview(objects.flat()));
  t.same([clusters.shown[0].namespace, clusters.more], ['c99', 70]);
  t.ok(bar.parts[1].width > 1, 'and one failure is visible in the bar');
});

t.test('objects can be named as kubectl names them', async (t) => {
  for (const [words, kinds, namespace] of [
    [['web'], ['Machine', 'MachineDeployment', 'MachineSet', 'MachineClass', 'MachineDisruptionBudget'], undefined],
    [['mcd', 'web'], ['MachineDeployment'], undefined],
    [['machine.machine.sapcloud.io/web'], ['Machine'], undefined],
    [['MachineSet/shop/web'], ['MachineSet'], 'shop'],
  ]) {
    t.strictSame(parseReference(words), { kinds, namespace, name: 'web' });
  }
  t.throws(() => parseReference(['pod/web']), /"pod" is not one of/);
  for (const bad of ['', 'a,metadata.name=b', 'mc/../web', 'a/b/c/d', 'x'.repeat(300)]) {
    t.throws(() => parseReference([bad]), /is not a name/);
  }
});

t.test('times are short', async (t) => {
  t.same([-5, 999, 59_000, 61_000, hour, 96 * hour - 1].map(span), ['0s', '0s', '59s', '1m1s', '1h', '3d23h']);
  t.same([relative(now + minute, now), relative(now, now), relative(now - hour, now)], ['in 1m', 'now', '1h ago']);
});
