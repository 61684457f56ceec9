import t from 'tap';
import { scriptExposing, seedsExposing } from '../simulation/seeded/exposure.ts';
import { removals } from '../simulation/seeded/guards.ts';
import { Runner } from '../simulation/seeded/runner.ts';

t.setTimeout(600_000);
const runner = new Runner();
t.teardown(() => runner.stop());

for (const guard of Object.keys(removals)) {
  t.test(`the simulation notices when the guard ${guard} is taken out`, { timeout: 600_000 }, async (t) => {
    const script = scriptExposing[guard];
    let tried = 0;
    for (const seed of seedsExposing(guard, 500)) {
      tried++;
      const [failure] = (await runner.run({ seeds: [seed], script, without: guard })).failures;
      if (!failure) continue;
      const { failures } = await runner.run({ seeds: [seed], script });
      return t.same(
        failures,
        [],
        `only without it does seed ${seed}, number ${tried} of those tried, break ${failure.kind}`,
      );
    }
    t.fail('no seed noticed');
  });
}
