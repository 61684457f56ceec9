import { once } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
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

/** Starts a pass that asks for nothing, and gives the function that ends it. */
function startPass(shared) {
  const ending = new AbortController();
  void shared.during(() => once(ending.signal, 'abort'));
  return () => ending.abort();
}

t.test('a burst of deletions shares one read, and holds up no other write', async (t) => {
  const { state, shared } = open();
  while (state.reads < 6) await shared.get(tick());
  for (let passes = 0; passes <= 100; passes++) startPass(shared);
  const burst = Array.from({ length: 100 }, () => shared.get(tick()));
  t.equal(await shared.get(), 6);
  await turn();
  t.equal(state.reads, 6, 'one pass may still join');
  for (const wake of state.sleepers) wake();
  t.same([...new Set(await Promise.all(burst))], [7]);
});

for (const [name, finish] of [
  ['asks too', (shared) => shared.get(tick())],
  ['ends', (_, end) => end()],
]) {
  t.test(`a read waits no longer once the last other pass ${name}`, async (t) => {
    const { state, shared } = open();
    while (state.reads < 6) await shared.get(tick());
    const end = startPass(shared);
    const asking = shared.during(() => shared.get(tick()));
    await turn();
    t.equal(state.reads, 6);
    await finish(shared, end);
    t.same([await asking, state.reads], [7, 7]);
  });
}

t.test('a few reads wait for nobody', async (t) => {
  const { shared } = open();
  startPass(shared);
  for (const read of [1, 2, 3]) t.equal(await shared.during(() => shared.get(tick())), read);
});
