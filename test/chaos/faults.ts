/** What goes wrong. Each fault strikes, and gives a function that mends it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { leaseMs } from '../../queue/locks.ts';
import { killInMidPass } from './workers.ts';

const outage = (process, needs, longestMs) => ({
  needs,
  async strike({ sandbox }, severity) {
    await sandbox.kill(process);
    return () => sleep(severity * longestMs).then(() => sandbox.restart(process));
  },
});

/** Faults overlap freely, unless they share one of their `needs`. `worker` is the busiest; `severity` runs from 0 to 1. */
export const faults = {
  'a worker is killed': {
    // Any other fault of a worker or of Redis would blur the measurement.
    needs: ['workers', 'redis'],
    async strike({ sandbox, worker, resumptions, report }) {
      const { keys, resumed } = await killInMidPass(sandbox, worker);
      return async () => {
        const [seconds] = await Promise.all([resumed, sandbox.restart(worker)]);
        if (keys.length === 0) return report(`  ${worker} held no key`);
        resumptions.push(seconds);
        report(`  work resumed ${seconds.toFixed(1)} s after the death of ${worker} (keys held: ${keys.length})`);
      };
    },
  },
  'a worker freezes past its lease': {
    needs: ['workers'],
    async strike({ sandbox, worker }, severity) {
      sandbox.signal(worker, 'SIGSTOP');
      return () => sleep(leaseMs + 1000 + severity * 5000).then(() => sandbox.signal(worker, 'SIGCONT'));
    },
  },
  'Redis is flushed': {
    needs: ['redis'],
    async strike({ sandbox }) {
      await sandbox.redis.flushall();
      return async () => {};
    },
  },
  'Redis restarts empty': outage('redis', ['redis'], 3000),
  'the API server restarts': outage('apiserver', ['apiserver'], 1000),
  'the relay is killed': outage('relay', ['relay'], 6000),
  'the webhooks are killed': outage('serve', ['serve'], 6000),
};

/** Deals the faults like cards, so that each comes once before any comes again. */
export function* deal(dice) {
  for (;;) {
    const deck = Object.keys(faults);
    while (deck.length > 0) yield deck.splice(dice.between(0, deck.length - 1), 1)[0];
  }
}
