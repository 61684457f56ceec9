/** `millwright rollout`, as a pipeline uses it: with a kubeconfig and nothing else. */
import t from 'tap';
import { MachineClasses, MachineDeployments, MachineDisruptionBudgets } from '../../kube/kinds/resources.ts';
import { millwright } from '../support/processes.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { flags: ['--failed-join-replacement-hold=0s'] });

async function withWeb(overrides = { spec: { replicas: 2 } }) {
  const ns = await sandbox.namespace();
  await ns.createDeployment('web', overrides);
  const rollout = (line) =>
    millwright(['rollout', ...line.split(' '), '-n', ns.name], { env: { KUBECONFIG: sandbox.kubeconfig } });
  const names = async () => (await ns.machines()).map(({ metadata }) => metadata.name);
  const spec = async () => (await ns.get(MachineDeployments, 'web')).spec;
  const useBadClass = async (spec = {}) => {
    await ns.createClass('bad', { providerSpec: { neverJoin: true } });
    await ns.edit(MachineDeployments, 'web', (draft) => {
      Object.assign(draft.spec.template.spec, { class: { kind: 'MachineClass', name: 'bad' }, ...spec });
    });
  };
  const first = await rollout('status web');
  if (first.code !== 0) throw new Error(first.stderr);
  return { ns, rollout, names, spec, useBadClass };
}

t.jobs = 4;

t.test('restart, a bad class and undo give the exit codes that a pipeline needs', async (t) => {
  const { ns, rollout, names, spec, useBadClass } = await withWeb();
  const original = await names();
  t.match(await rollout('restart web'), { code: 0, stdout: /\/web restarted/, stderr: /^$/ });
  t.match(await rollout('status mcd/web --timeout 5m'), { code: 0, stdout: /successfully rolled out\n$/ });
  await ns.untilRunning(2);
  const restarted = await names();
  t.same(
    restarted.filter((name) => original.includes(name)),
    [],
  );
  // The page shows the latest listing, which may be older than the rollout.
  const page = async () => (await sandbox.fetch(`/why/MachineDeployment/${ns.name}/web`)).text();
  await until('the page shows the rollout', page, (text) => text.includes('Done. Never fewer than 2 available'));

  const { template } = await spec();
  await useBadClass({ creationTimeout: '1s' });
  t.match(await rollout('status web --timeout 5m'), {
    code: 1,
    stderr: /has halted: .*\nSee: millwright why/,
  });
  t.match(
    (await rollout('history web')).stdout,
    /^REVISION.*\n1 .* small +-\n2 .*restartedAt.*\n3 \(current\) .* bad +spec.class.name: "small" → "bad"/,
  );
  t.match(await rollout('undo web'), { code: 0, stdout: /rolled back to revision 2/ });
  t.same((await spec()).template, template);
  t.equal((await rollout('status web --timeout 5m')).code, 0);
  await ns.untilRunning(2);
  t.same(await names(), restarted, 'and the good machines were never touched');
});

t.test('status fails when its time runs out, and when the rollout passes its deadline', async (t) => {
  const { ns, rollout, useBadClass } = await withWeb({ spec: { replicas: 1 } });
  await useBadClass();
  t.match(await rollout('status web --timeout 2s'), { code: 1, stderr: /timed out after 2s/ });
  t.match(await rollout('status web --watch=false'), { code: 1, stdout: /Waiting for/, stderr: /not complete/ });
  await ns.edit(MachineDeployments, 'web', { spec: { progressDeadlineSeconds: 1 } });
  t.match(await rollout('status web'), { code: 1, stderr: /exceeded its progress deadline/ });
  t.match(await rollout('undo web --to-revision 1'), { code: 0 });
  t.equal((await rollout('status web')).code, 0);
});

t.test('mistakes are refused and change nothing, and a pause holds a rollout', async (t) => {
  const labels = { 'worker.gardener.cloud/pool': 'web' };
  const { rollout, spec } = await withWeb({ metadata: { labels }, spec: { replicas: 1 } });
  const before = await spec();
  for (const [line, stderr] of [
    ['restart wbe', /no MachineDeployment "wbe" .*It has: web/],
    ['status mcs/web', /only a MachineDeployment has rollouts/],
    ['undo web', /no earlier revision/],
    ['undo web --to-revision 7', /no revision 7. The revisions are: 1/],
    ['undo web --to-revision last', /whole number/],
    ['history web --revision 7', /no revision 7/],
    ['restart web --context elsewhere', /no context "elsewhere"/],
  ]) {
    t.match(await rollout(line), { code: 1, stdout: /^$/, stderr }, line);
  }
  t.match(await rollout('restart web --dry-run'), { code: 0, stdout: /restarted \(dry run\)/ });
  t.same(await spec(), before);

  t.match(await rollout('pause web'), { code: 0, stderr: /Gardener .*overwrites this change/ });
  t.match(await rollout('restart web'), { code: 1, stderr: /rollout resume web/ });
  t.same(await spec(), { ...before, paused: true });
  await rollout('resume web');
  t.same(await spec(), before);
});

t.test(
  'an edit of a class is pointed out, until a restart has replaced its machines within their budget',
  async (t) => {
    const { ns, rollout, names } = await withWeb({ spec: { replicas: 1 } });
    const status = async () => (await sandbox.millwright(['status', '-n', ns.name])).stdout;
    t.notMatch(await status(), 'older');
    await ns.edit(MachineClasses, 'small', { providerSpec: { image: 'newer' } });
    t.match(await status(), `older version of its class. To replace it: millwright rollout restart web -n ${ns.name}`);
    await until('the page says so too', async () =>
      (await (await sandbox.fetch(`/?namespace=${ns.name}`)).text()).includes('1 of an older class version'),
    );

    const original = await names();
    const budget = { metadata: { namespace: ns.name, name: 'none' }, spec: { selector: {}, maxDisrupted: 0 } };
    await sandbox.kube.create(MachineDisruptionBudgets, budget);
    await rollout('restart web');
    await until('it waits', async () => /Budget none: .*web/.test((await rollout('status web --watch=false')).stdout));
    t.same(await names(), original);
    await ns.edit(MachineDisruptionBudgets, 'none', { spec: { maxDisrupted: 1 } });
    t.equal((await rollout('status web')).code, 0);
    t.notMatch(await status(), 'older');
  },
);
