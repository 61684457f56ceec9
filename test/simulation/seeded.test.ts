/** A first taste of the seeds. `test/slow` has many more, and takes each guard out. */
import t from 'tap';
import { Runner } from './seeded/runner.ts';
import { scripts } from './seeded/scripts.ts';
import { explain, simulate } from './seeded/simulate.ts';

t.setTimeout(300_000);
const runner = new Runner();
t.teardown(() => runner.stop());

t.test('the first seeds break nothing', async (t) => {
  t.same((await runner.run({ seeds: Array.from({ length: 50 }, (_, index) => index + 1) })).failures, []);
});

for (const script of Object.keys(scripts)) {
  t.test(`nothing breaks when ${script}`, async (t) => {
    t.same((await runner.run({ seeds: [1, 2, 3, 4], script })).failures, []);
  });
}

t.test('a seed always takes the same course', async (t) => {
  t.equal(explain(await simulate(3)), explain(await simulate(3)));
});
