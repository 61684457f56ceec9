import t from 'tap';
import { runContainment } from './containment.ts';
import { runDepartures } from './departures.ts';

const report = (line) => t.comment(line);
t.jobs = 2;

t.test('a bad neighbour and a failing Redis show, and pass by themselves', async (t) => {
  const { faults, peaks, leftovers } = await runContainment(t, {
    machines: 2,
    rounds: 1,
    neighbours: 2,
    flags: ['--poll-period=5s'],
    report,
  });
  t.equal(faults.length, 7);
  t.ok(Math.max(...Object.values(peaks)) < 512, JSON.stringify(peaks));
  t.same(leftovers, []);
});

t.test('clusters that have come and gone leave nothing that lasts', async (t) => {
  t.same(await runDepartures(t, { clusters: 5, report }), []);
});
