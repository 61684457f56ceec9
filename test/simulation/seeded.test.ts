import t from 'tap';
import { seedsExposing } from './seeded/exposure.ts';
import { faults } from './seeded/faults.ts';
import { removals } from './seeded/guards.ts';
import { landmarks } from './seeded/landmarks.ts';
import { Runner } from './seeded/runner.ts';
import { stories } from './seeded/scenario.ts';
import { explain, simulate } from './seeded/simulate.ts';

/** Each of these once broke a guarantee. What a seed does shifts with the product, so the faults have directed tests too. */
const regressions = [
  10, 34, 995, 1235, 1299, 1804, 2018, 2262, 2407, 2576, 2623, 2638, 2649, 3423, 3431, 3540, 5089, 6391, 6574, 8635,
];

t.setTimeout(300_000);
const runner = new Runner();
t.teardown(() => runner.stop());

t.test('a first batch of seeds breaks nothing, though it meets every scenario, fault and landmark', async (t) => {
  const { failures, totals, fired } = await runner.run({ seeds: Array.from({ length: 50 }, (_, index) => index + 1) });
  t.same(failures, []);
  const expected = [
    ...Object.keys(stories).map((name) => `seeds of ${name}`),
    ...Object.keys({ ...faults, ...landmarks }),
    'read lag',
  ];
  t.same(
    expected.filter((name) => !totals.has(name) && !fired.has(name)),
    [],
  );
});

t.test('seeds that once broke a guarantee no longer do', async (t) => {
  t.same((await runner.run({ seeds: regressions })).failures, []);
});

t.test('a seed always takes the same course', async (t) => {
  t.equal(explain(await simulate(3)), explain(await simulate(3)));
});

for (const guard of Object.keys(removals)) {
  t.test(`the simulation notices when the guard ${guard} is taken out`, async (t) => {
    for (const seed of seedsExposing(guard, 500)) {
      const [failure] = (await runner.run({ seeds: [seed], without: guard })).failures;
      if (!failure) continue;
      const { failures } = await runner.run({ seeds: [seed] });
      return t.same(failures, [], `only without it does seed ${seed} break ${failure.kind}`);
    }
    t.fail('no seed noticed');
  });
}
