import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import t from 'tap';
import { defaultSettings } from '../../../functions/runtime/settings.ts';
import { addHostFlags, parseHostOptions } from '../../../hosts/options.ts';

const parse = (...flags) => parseHostOptions(['--redis-url=redis://127.0.0.1', ...flags]);

t.test('without flags, the settings are the defaults', async (t) => {
  t.same(parse().settings, defaultSettings);
});

t.test("upstream's command lines carry over", async (t) => {
  const options = parse(
    ...['--control-kubeconfig=inClusterConfig', '--namespace', 'shoot--a', '--machine-drain-timeout', '1h30m'],
    ...['--autoscaler-scaledown-annotation-during-rollout=false', '--safety-up=3', '--kube-api-qps=0.5', '-v=3'],
    ...['--leader-elect', '--leader-elect-lease-duration=15s', '--profiling=true', '--contention-profiling'],
    ...['--kube-api-content-type=application/json', '--resource-exhausted-retry=0', '--node-conditions=A,B'],
  );
  t.match(options, { controlKubeconfig: 'inClusterConfig', kubeApiQps: 0.5, v: 3 });
  t.match(options.settings, {
    ...{ namespaces: ['shoot--a'], machineDrainTimeout: 5_400_000, safetyUp: 3, nodeConditions: 'A,B' },
    ...{ autoscalerScaledownAnnotationDuringRollout: false, resourceExhaustedRetry: 600_000 },
  });
  t.same(options.retired, [
    '--leader-elect',
    '--leader-elect-lease-duration',
    '--profiling',
    '--contention-profiling',
    '--kube-api-content-type',
  ]);
});

t.test('every flag is a variable, and the flag wins', async (t) => {
  const variables = { MILLWRIGHT_POLL_PERIOD: '5s', MILLWRIGHT_NAMESPACE: 'a,b', MILLWRIGHT_ALL_NAMESPACES: 'false' };
  Object.assign(process.env, variables);
  t.teardown(() => {
    for (const name of Object.keys(variables)) delete process.env[name];
  });
  t.match(parse().settings, { pollPeriod: 5000, namespaces: ['a', 'b'] });
  t.same(parse('--namespace=c', '--namespace=d').settings.namespaces, ['c', 'd']);
});

t.test('a bad value is refused by the name of its flag', async (t) => {
  const refused = [
    ...[
      '--port=0',
      '--port=65536',
      '--address=localhost',
      '--concurrent-syncs=0',
      '--kube-api-qps=0',
      '--safety-up=-1',
    ],
    ...[
      '--machine-health-timeout=-1s',
      '--machine-health-timeout=1d',
      '--machine-max-evict-retries=1.5',
      '--no-such-flag',
    ],
    ...['--kube-api-content-type=json', '--contention-profiling', '--target-kubeconfig=none', '--namespace=A/b'],
    ...['--machine-safety-apiserver-statuscheck-period=1s', '--leader-elect=maybe', '--sink-url=ftp://x'],
  ];
  for (const flag of refused) t.throws(() => parse(flag), { message: new RegExp(flag.split('=')[0]) }, flag);
  t.throws(() => parse('--all-namespaces', '--namespace=a'), /not both/);
});

t.test('the manual names every flag', async (t) => {
  const read = (page) => readFileSync(new URL(`../../../docs/${page}.md`, import.meta.url), 'utf8');
  const manual = read('settings') + read('differences');
  const flags = addHostFlags(new Command()).options.map(({ long }) => long);
  t.same(
    flags.filter((flag) => !manual.includes(`\`${flag}\``)),
    [],
  );
});
