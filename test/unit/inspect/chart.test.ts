import t from 'tap';
import { chartOf } from '../../../inspect/pages/chart.ts';
import { sampleOf, withSample } from '../../../kube/rules/rollout-samples.ts';
import { deploymentOf } from '../../support/fleet.ts';

/** Each step is the old, new and available machines of a deployment of two, a second after the last. */
function samplesOf(steps) {
  return steps.reduce((samples, [old, updated, availableReplicas], index) => {
    const status = { replicas: old + updated, updatedReplicas: updated, availableReplicas };
    return withSample(samples, sampleOf(deploymentOf('web', 2, { status }), index * 1000)) ?? samples;
  }, []);
}
const rollout = [
  [2, 0, 2],
  [2, 1, 3],
  [0, 2, 1],
  [0, 2, 2],
];

t.test('only the latest rollout is sampled, from its first old machine until all new ones are available', async (t) => {
  const times = (steps) => samplesOf(steps).map(({ at }) => at / 1000);
  t.same(
    times([
      [0, 1, 0],
      [0, 2, 2],
    ]),
    [],
    'a first set is no rollout',
  );
  t.same(times([[0, 2, 2], ...rollout, [0, 2, 1]]), [1, 2, 3, 4]);
  t.same(times([...rollout, [2, 0, 2]]), [4]);
});

t.test('a long rollout keeps a bounded number of samples, and its lowest point', async (t) => {
  const samples = samplesOf(Array.from({ length: 2000 }, (_, at) => [2, 1, at === 77 ? 0 : 2 + (at % 2)]));
  t.ok(samples.length <= 300);
  t.same(
    [samples[0].at, samples.find(({ available }) => available === 0).at, samples.at(-1).at],
    [0, 77_000, 1_999_000],
  );
});

t.test("the chart draws the counts against the strategy's bounds", async (t) => {
  const { series, summary, extent } = chartOf(samplesOf(rollout), 99_000);
  const paths = Object.fromEntries(series.map(({ name, path }) => [name, path]));
  t.equal(paths.available, 'M0 37.33H0V37.33H32V6H64V68.67H96V37.33H100');
  t.same(
    [paths.floor.match(/V[\d.]+/g), paths.ceiling.match(/V[\d.]+/g)],
    [Array(4).fill('V37.33'), Array(4).fill('V6')],
  );
  t.same([summary, extent], ['Done. Never fewer than 1 available.', 'done after 3s']);
  t.equal(chartOf([], 0), undefined);
});
