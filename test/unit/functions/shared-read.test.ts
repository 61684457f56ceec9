import t from 'tap';
import { SharedRead, tick } from '../../../functions/runtime/shared-read.ts';

function open() {
  const state = { now: 0, reads: 0, sleepers: [] };
  const sleep = () => new Promise((resolve) => state.sleepers.push(resolve));
  return { state, shared: new SharedRead(async () => ++state.reads, { clock: { now: () => state.now }, sleep }) };
}

t.test('a read is reused for two seconds, but not by one who needs a later one', async (t) => {
  const { state, shared } = open();
  t.same([await shared.get(), await shared.get()], [1, 1]);
  t.equal(await shared.get(tick()), 2);
  state.now = 2000;
  t.equal(await shared.get(), 3);
});

t.test('a burst of deletions shares one read, and holds up no other write', async (t) => {
  const { state, shared } = open();
  while (state.reads < 6) await shared.get(tick());
  const burst = Array.from({ length: 100 }, () => shared.get(tick()));
  t.equal(await shared.get(), 6);
  for (const wake of state.sleepers) wake();
  t.same([...new Set(await Promise.all(burst))], [7]);
});
