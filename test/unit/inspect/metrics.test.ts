import { readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { parse } from 'yaml';
import { overviewOf } from '../../../inspect/fleet/overview.ts';
import { objectGauges } from '../../../inspect/metrics/object-gauges.ts';
import { fleetGauges, queueGauges } from '../../../inspect/metrics/pool-gauges.ts';
import { recordedFamilies } from '../../../inspect/metrics/recorded.ts';
import { exposition } from '../../../inspect/metrics/series.ts';
import { bucketBounds } from '../../../queue/redis/meter.ts';
import { deploymentOf, lastPass, machineIn, now, poolOf, rowsOf, setOf } from '../../support/fleet.ts';

const file = (path) => new URL(`../../../${path}`, import.meta.url);
const read = (path) => readFileSync(file(path), 'utf8');
const namesIn = (text) => [...new Set(text.match(/\b(mcm|millwright)_[a-z_]*[a-z]\b/g))];
const linesOf = async (families) => (await exposition(families)).split('\n');

const nothing = { counters: [], gauges: [], histograms: [] };
const idle = { depths: [], locks: 0, workers: [], pauses: [] };
const families = [
  ...objectGauges([]),
  ...fleetGauges({ takenAt: now, rows: [] }, overviewOf([], new Map())),
  ...queueGauges(idle, now),
  ...recordedFamilies(nothing),
];
const exported = families.map(({ name }) => name);
const sources = ['functions', 'providers', 'queue']
  .flatMap((dir) => readdirSync(file(dir), { recursive: true }).map((name) => `${dir}/${name}`))
  .filter((path) => path.endsWith('.ts'))
  .map(read)
  .join('\n');

t.test('the dashboard and the alerts use only metrics and reasons that exist', async (t) => {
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
  const reasons = /reason=~"([^"]+)"/.exec(queries.join())[1].split('|');
  t.same(
    reasons.filter((reason) => !sources.includes(`'${reason}'`)),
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

t.test('a freeze, a wait and a pause show as gauges', async (t) => {
  const rows = rowsOf(poolOf('web', ['Terminating', 'Terminating']));
  const passes = new Map([
    ['ApiHealth/default/-', lastPass('waiting', 'api-freeze', '')],
    ...[0, 1].map((at) => [`Machine/default/web-${at}`, lastPass('waiting', 'drain-blocked', '')]),
  ]);
  const lines = await linesOf([
    ...fleetGauges({ takenAt: now, rows }, overviewOf(rows, passes)),
    ...queueGauges({ ...idle, pauses: [{ scope: 'shop', since: now }], oldestWaitingAt: now - 2500 }, now),
  ]);
  for (const line of [
    'mcm_machine_controller_frozen 1',
    'millwright_cluster_held{namespace="default",reason="api-freeze"} 1',
    'millwright_objects_waiting{namespace="default",kind="Machine",reason="drain-blocked"} 2',
    'millwright_paused{scope="*"} 0',
    'millwright_paused{scope="shop"} 1',
    'millwright_queue_oldest_job_age_seconds 2.5',
  ]) {
    t.ok(lines.includes(line), line);
  }
});
