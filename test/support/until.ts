import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';

/**
 * Reads until `accept` likes the value (by default, until it is truthy), and returns that value. A read that throws
 * counts as "not yet". On timeout, the error says what was awaited and what was last seen.
 *
 *   await until('two machines exist', () => ns.machines(), (machines) => machines.length === 2);
 *   await until('the VM is gone', async () => (await ns.liveVms()).length === 0, { timeout: 120_000 });
 */
export async function until(what, read, accept = Boolean, options = {}) {
  if (typeof accept !== 'function') return until(what, read, Boolean, accept);
  const { timeout = 90_000, every = 100 } = options;
  // Made here, so that its stack leads to the test.
  const failure = new Error();
  const deadline = Date.now() + timeout;
  let seen;
  do {
    try {
      seen = await read();
      if (await accept(seen)) return seen;
    } catch (error) {
      seen = error;
    }
    await sleep(every);
  } while (Date.now() < deadline);
  const shown = inspect(seen, { depth: 6, maxArrayLength: 20, breakLength: 160 }).slice(0, 8000);
  failure.message = `Waited ${timeout / 1000} s in vain until ${what}. Last seen: ${shown}`;
  throw failure;
}
