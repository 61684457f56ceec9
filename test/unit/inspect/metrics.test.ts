import { readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { parse } from 'yaml';
import { objectGauges } from '../../../inspect/metrics/object-gauges.ts';
import { recordedFamilies } from '../../../inspect/metrics/recorded.ts';
import { poolFamilies } from '../../../inspect/metrics/scrape.ts';
import { exposition } from '../../../inspect/metrics/series.ts';
import { bucketBounds } from '../../../queue/redis/meter.ts';
import {
  budgetWith,
  consentIn,
  deploymentOf,
  lastPass,
  machineIn,
  mapOf,
  now,
  poolOf,
  rowsOf,
  setOf,
} from '../../support/fleet.ts';

const file = (path) => new URL(`../../../${path}`, import.meta.url);
const read = (path) => readFileSync(file(path), 'utf8');
const namesIn = (text) => [...new Set(text.match(/\b(mcm|millwright)_[a-z_]*[a-z]\b/g))];
const linesOf = async (families) => (await exposition(families)).split('\n');

const nothing = { counters: [], gauges: [], histograms: [] };
const idle = { depths: [], locks: 0, workers: [], pauses: [] };
function familiesOf(objects, { passes, facts, pool, isExpired = false, recorded } = {}) {
  const reading = { pool: { ...idle, ...pool }, passes: mapOf(passes), facts: mapOf(facts) };
  return poolFamilies(
    { snapshot: { takenAt: now, rows: rowsOf(objects) }, isExpired },
    reading,
    { ...nothing, ...recorded },
    now,
  );
}
const samplesOf = async (...given) => (await linesOf(familiesOf(...given))).filter((line) => /^\w/.test(line));
const families = familiesOf([]);
const exported = families.map(({ name }) => name);
const sources = ['functions', 'providers', 'queue']
  .flatMap((dir) => readdirSync(file(dir), { recursive: true }).map((name) => `${dir}/${name}`))
  .filter((path) => path.endsWith('.ts'))
  .map(read)
  .join('\n');

t.test('the dashboard and the alerts use only metrics that exist', async (t) => {
  const { panels } = JSON.parse(read('deploy/monitoring/dashboard.json'));
  const { groups } = parse(read('deploy/monitoring/alerts.yaml'));
  const queries = [...panels.flatMap(({ targets }) => targets), ...groups.flatMap(({ rules }) => rules)].map(
    ({ expr }) => expr,
  );
  const series = families.map(({ name, type }) => (type === 'histogram' ? `${name}_bucket` : name));
  t.ok(queries.every((query) => namesIn(query).length > 0));
  t.same(
    namesIn(queries.join()).filter((name) => !series.includes(name)),
    [],
  );
});

t.test('what workers record is exported, and the reverse', async (t) => {
  const durations = /activity: ('[a-z' |]+),/.exec(read('functions/machine/metrics.ts'))[1].match(/\w+/g);
  const recorded = [
    ...namesIn(sources),
    ...durations.map((activity) => `mcm_machine_${activity}_duration_seconds`),
    'mcm_misc_scrape_failure_total',
  ];
  t.same(
    [...new Set(recorded)].sort(),
    recordedFamilies(nothing)
      .map(({ name }) => name)
      .sort(),
  );
});

t.test('every metric is described, and in the manual', async (t) => {
  const lines = await linesOf(families);
  t.equal(lines.filter((line) => /^# HELP \w+ \S/.test(line)).length, exported.length);
  t.equal(lines.filter((line) => /^# TYPE \w+ (counter|gauge|histogram)$/.test(line)).length, exported.length);
  t.same(namesIn(read('docs/metrics.md')).sort(), exported.toSorted());
});

t.test("gauges about objects have upstream's labels and values", async (t) => {
  const failed = {
    name: 'b',
    providerID: 'vm',
    ownerRef: 'web-r1',
    lastOperation: { state: 'Failed', type: 'Create' },
  };
  const web = deploymentOf('web', 10, {
    spec: {
      paused: true,
      revisionHistoryLimit: 0,
      strategy: { rollingUpdate: { maxSurge: '25%', maxUnavailable: '25%' } },
    },
    status: { failedMachines: [failed], conditions: [{ type: 'Progressing', status: 'Unknown' }] },
  });
  const phases = ['Terminating', 'Failed', 'CrashLoopBackOff', 'Unknown', 'Pending', 'Running'];
  const lines = await linesOf(
    objectGauges(rowsOf([web, setOf(web, 1, 10, 7), ...phases.map((each) => machineIn(each, each))])),
  );
  const id = (name) => `name="${name}",namespace="default"`;
  for (const line of [
    'mcm_machine_items_total 6',
    ...phases.map((phase, at) => `mcm_machine_current_status_phase{${id(phase)}} ${at - 4}`),
    `mcm_machine_info{${id('Running')},createdAt="1767225600",spec_provider_id="virtual:///Running",spec_class_api_group="",spec_class_kind="MachineClass",spec_class_name="small",node_name="Running"} 1`,
    `mcm_machine_status_condition{${id('Running')},condition="Ready"} 1`,
    `mcm_machine_status_condition{${id('Running')},condition="DiskPressure"} 0`,
    `mcm_machine_set_status_replicas{${id('web-r1')}} 10`,
    `mcm_machine_set_status_ready_replicas{${id('web-r1')}} 7`,
    `mcm_machine_set_status_fully_labelled_replicas{${id('web-r1')}} 0`,
    `mcm_machine_deployment_info_spec_paused{${id('web')}} 1`,
    `mcm_machine_deployment_info_spec_rolling_update_max_surge{${id('web')}} 3`,
    `mcm_machine_deployment_info_spec_rolling_update_max_unavailable{${id('web')}} 2`,
    `mcm_machine_deployment_info_spec_revision_history_limit{${id('web')}} 0`,
    `mcm_machine_deployment_status_condition{${id('web')},condition="Progressing"} 2`,
    `mcm_machine_deployment_failed_machines{${id('web')},failed_machine_name="b",failed_machine_provider_id="vm",failed_machine_owner_ref="web-r1",failed_machine_last_operation_state="Failed",failed_machine_last_operation_machine_operation_type="Create"} 1`,
  ]) {
    t.ok(lines.includes(line), line);
  }
  t.notMatch(
    lines.join('\n'),
    /^\w+(progress_deadline_seconds|collision_count|rollback_to_revision)\{/m,
    'unset fields',
  );
});

t.test('no object can break a scrape', async (t) => {
  const twice = [0, 1].map(() => ({ type: 'Available', status: 'True' }));
  const objects = [
    machineIn('Running', 'one', undefined, { spec: { providerID: 'a"} 1\nforged 1\\' } }),
    deploymentOf('web', 1, { status: { conditions: twice } }),
  ];
  const lines = await linesOf(objectGauges(rowsOf(objects)));
  t.match(lines.join('\n'), String.raw`spec_provider_id="a\"} 1\nforged 1\\"`);
  t.equal(lines.filter((line) => line.startsWith('mcm_machine_deployment_status_condition')).length, 1);
});

t.test('histograms are cumulative', async (t) => {
  const name = 'millwright_pass_duration_seconds';
  const counts = [2, 1, ...Array(bucketBounds.length - 2).fill(0), 1];
  const lines = await linesOf(recordedFamilies({ ...nothing, histograms: [{ name, labels: {}, counts, sum: 400 }] }));
  const expected = ['_bucket{le="0.005"} 2', '_bucket{le="300"} 3', '_bucket{le="+Inf"} 4', '_sum 400', '_count 4'];
  for (const end of expected) t.ok(lines.includes(name + end), end);
});

const includesAll = (t, lines, expected) =>
  t.same(
    expected.filter((line) => !lines.includes(line)),
    [],
  );

t.test('a freeze, a wait and a pause show as gauges', async (t) => {
  const passes = {
    'ApiHealth/default/-': lastPass('waiting', 'api-freeze', ''),
    'Machine/default/web-0': lastPass('waiting', 'drain-blocked', ''),
    'Machine/default/web-1': lastPass('waiting', 'drain-blocked', ''),
  };
  const pool = { pauses: [{ scope: 'old', since: now }], oldestWaitingAt: now - 2500 };
  const facts = { shop: { consent: consentIn('paused') } };
  includesAll(t, await samplesOf(poolOf('web', ['Terminating', 'Terminating']), { passes, pool, facts }), [
    'mcm_machine_controller_frozen 1',
    'millwright_cluster_held{namespace="default",reason="api-freeze"} 1',
    'millwright_objects_waiting{namespace="default",kind="Machine",reason="drain-blocked"} 2',
    'millwright_paused{scope="*"} 0',
    'millwright_paused{scope="old"} 1',
    'millwright_paused{scope="shop"} 1',
    'millwright_cluster_state{namespace="shop",state="paused",cause="paused"} 1',
    'millwright_queue_oldest_job_age_seconds 2.5',
  ]);
  includesAll(t, await samplesOf([], { facts }), ['millwright_paused{scope="*"} 1']);
});

t.test('spared VMs, a shared failure, a budget, a skewed clock and a full Redis show as gauges', async (t) => {
  const silent = lastPass('waiting', 'shared-failure', '');
  const budget = budgetWith({
    disrupted: 1,
    turn: 'a',
    waiting: [{ deployment: 'b' }],
    nextWindow: '2026-01-02T00:00:00Z',
  });
  const lines = await samplesOf([...poolOf('web', ['Unknown', 'Unknown']), budget], {
    passes: { 'Machine/default/web-0': silent, 'Machine/default/web-1': silent },
    facts: { default: { sparedVms: ['too-many', 'too-many', 'node-ready'].map((reason) => ({ reason })) } },
    pool: { workers: [{ id: 'one', clockSkewMs: -90_000 }], writeRefusal: 'OOM' },
  });
  const id = 'name="zones",namespace="default"';
  includesAll(t, lines, [
    'millwright_shared_failure_machines{namespace="default"} 2',
    'millwright_spared_vms{namespace="default",reason="too-many"} 2',
    'millwright_worker_clock_skew_seconds{worker="one"} -90',
    'millwright_redis_writable 0',
    `millwright_disruption_budget_disrupted{${id}} 1`,
    `millwright_disruption_budget_turn{${id},deployment="a"} 1`,
    `millwright_disruption_budget_waiting{${id},deployment="b"} 1`,
    `millwright_disruption_budget_next_window_timestamp_seconds{${id}} 1767312000`,
  ]);
});

t.test('a hibernated cluster leaves nothing for an alert to fire on', async (t) => {
  const passes = {
    'ApiHealth/default/-': lastPass('waiting', 'api-freeze', ''),
    'Nodes/default.target/-': lastPass('failed', 'nodes-unreadable', ''),
    'OrphanVms/default/-': lastPass('failed', 'retry', ''),
    'MachineDeployment/default/web': lastPass('failed', 'node-marks', ''),
  };
  const facts = { default: { consent: consentIn('stopped'), sparedVms: [{ reason: 'too-many' }] } };
  const trouble = /^(\w+(_held|_waiting|_spared_vms)\{|millwright_poll_failing.* 1$|\w+_frozen 1)/;
  const [asleep, stopped] = await Promise.all(
    [[], ['Running']].map((phases) => samplesOf(poolOf('web', phases), { passes, facts })),
  );
  t.same(
    asleep.filter((line) => trouble.test(line)),
    [],
  );
  includesAll(t, asleep, ['millwright_cluster_hibernated{namespace="default"} 1']);
  t.equal(stopped.filter((line) => trouble.test(line)).length, 7, 'unlike one that is stopped with machines');
  t.notMatch(stopped.join(), 'hibernated');
});

t.test('old data is left out, and what Redis knows stays', async (t) => {
  const objects = [...poolOf('web', ['Running'], 'well'), ...poolOf('web', ['Running'], 'forbidden')];
  const partly = await samplesOf(objects, { facts: { forbidden: { unlisted: {} } } });
  t.same(
    partly.filter((line) => line.includes('forbidden')),
    ['millwright_poll_failing{scope="forbidden"} 1'],
  );
  includesAll(t, partly, ['millwright_machines{namespace="well",phase="Running"} 1']);

  const passes = {
    'ApiHealth/well/-': lastPass('waiting', 'api-freeze', ''),
    'Poll/-/-': lastPass('failed', 'api-error', ''),
  };
  const expired = await samplesOf(objects, { passes, isExpired: true });
  t.notMatch(expired.join(), /Running|items_total/);
  includesAll(t, expired, ['mcm_machine_controller_frozen 1', 'millwright_poll_failing{scope="*"} 1']);
});

t.test("a counter that is also kept for each namespace appears once in the pool's", async (t) => {
  const name = 'mcm_machine_stale_machines_total';
  const counters = [{}, { namespace: 'shop' }].map((labels) => ({ name, labels, value: 3 }));
  t.same(
    (await samplesOf([], { recorded: { counters } })).filter((line) => line.startsWith(name)),
    [`${name} 3`],
  );
});
