import { readFileSync } from 'node:fs';
import t from 'tap';
import { parse } from 'yaml';
import { clusterReasons } from '../../../kube/reasons/cluster.ts';
import { machineReasons } from '../../../kube/reasons/machine.ts';
import { replicationReasons } from '../../../kube/reasons/replication.ts';
import { statusReasons } from '../../../kube/reasons/status.ts';
import { reasons } from '../../../kube/reasons/table.ts';
import { reasonFiles } from '../../../scripts/reason-files.ts';
import { answer, lastPass, poolOf, why } from '../../support/fleet.ts';

const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');
const rules = parse(read('deploy/monitoring/alerts.yaml')).groups.flatMap((group) => group.rules);

t.test('the troubleshooting page and the alerts are what "npm run reasons" makes', async (t) => {
  for (const [path, update] of Object.entries(reasonFiles)) t.equal(read(path), update(read(path)), path);
});

t.test('every reason is defined once, is in the manual, and is covered by the alert that it names', async (t) => {
  const names = [clusterReasons, machineReasons, replicationReasons, statusReasons].flatMap(Object.keys);
  t.same(names, Object.keys(reasons));
  const manual = read('docs/troubleshooting.md');
  t.same(
    names.filter((name) => !manual.includes(`\`${name}\``)),
    [],
  );

  const isCovered = ([name, { alert, clusterWide }]) => {
    const { expr } = rules.find((rule) => rule.alert === alert);
    if (alert === 'MillwrightSharedFailure') return !clusterWide;
    // What holds a whole cluster is reported in one gauge, and everything else in another.
    const gauge = clusterWide ? 'millwright_cluster_held' : 'millwright_objects_waiting';
    return new RegExp(`${gauge}\\{reason=~"([^"]*\\|)?${name}[|"]`).test(expr);
  };
  const alerting = Object.entries(reasons).filter(([, { alert }]) => alert !== 'none');
  t.same(
    alerting.filter((each) => !isCovered(each)),
    [],
  );
});

t.test("a wait is shown by its reason's severity", async (t) => {
  const shown = (state, reason) => {
    const passes = { 'Machine/default/web-0': lastPass(state, reason, 'Because.') };
    const explanation = why('Machine/default/web-0', poolOf('web', [undefined]), { passes });
    return [explanation.health, answer(explanation, 'Why'), answer(explanation, 'Try')];
  };
  t.match(shown('waiting', 'unknown-provider'), ['bad', 'Because.', /^Mend the name, .* --provider NAME=URL\.$/]);
  t.same(shown('waiting', 'creation-timeout'), ['busy', 'Because.', '']);
  t.same(shown('failed', 'conflict'), ['busy', 'No cause is on record yet.', '']);
  t.same(shown('failed', 'constructor'), ['bad', 'Because.', ''], 'one that another version wrote');
});
