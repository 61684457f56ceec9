import t from 'tap';
import { staggerMs } from '../../../functions/periodic/poll/targets.ts';

for (const { name, targets, periodMs, lastMs } of [
  { name: 'a small pool polls its targets at once', targets: 100, periodMs: 60_000, lastMs: 0 },
  { name: 'a larger one takes no longer than it needs', targets: 250, periodMs: 60_000, lastMs: 5000 },
  { name: 'a very large one ends within the period', targets: 7000, periodMs: 60_000, lastMs: 47_265 },
  { name: 'however short that is', targets: 250, periodMs: 3000, lastMs: 1600 },
]) {
  t.test(name, async (t) =>
    t.same([staggerMs(0, targets, periodMs), staggerMs(targets - 1, targets, periodMs)], [0, lastMs]),
  );
}
