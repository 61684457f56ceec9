import t from 'tap';
import { faults } from '../simulation/seeded/faults.ts';
import { landmarks, witnessed } from '../simulation/seeded/landmarks.ts';
import { Runner } from '../simulation/seeded/runner.ts';
import { stories } from '../simulation/seeded/scenario.ts';

t.setTimeout(600_000);
const runner = new Runner();
t.teardown(() => runner.stop());

t.test(
  '400 more seeds break nothing, though they meet every story, fault and landmark',
  { timeout: 600_000 },
  async (t) => {
    const { failures, totals, fired } = await runner.run({
      seeds: Array.from({ length: 400 }, (_, index) => index + 51),
    });
    t.same(failures, []);
    const expected = [
      ...Object.keys(stories).map((name) => `seeds of ${name}`),
      ...Object.keys({ ...faults, ...landmarks }),
      ...witnessed,
      'read lag',
    ];
    t.same(
      expected.filter((name) => !totals.has(name) && !fired.has(name)),
      [],
    );
  },
);
