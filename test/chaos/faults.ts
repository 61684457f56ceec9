/** What goes wrong. Each fault strikes, and gives a function that mends it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { leaseMs } from '../../queue/redis/locks.ts';
import { redisFaults } from '../support/redis-faults.ts';
import { killInMidPass } from './workers.ts';

const outage = (process, needs, longestMs) => ({
  needs,
  async strike({ sandbox }, severity) {
    await sandbox.kill(process);
    return () => sleep(severity * longestMs).then(() => sandbox.restart(process));
  },
});

/** Without a process, the busiest worker. */
const hang = (process, needs) => ({
  needs,
  async strike({ sandbox, worker }, severity) {
    const name = process ?? worker;
    sandbox.signal(name, 'SIGSTOP');
    return () => sleep(leaseMs + 1000 + severity * 5000).then(() => sandbox.signal(name, 'SIGCONT'));
  },
});

const refusal = ({ strike, mend }) => ({
  needs: ['redis'],
  async strike({ sandbox: { redis: admin } }, severity) {
    await strike({ admin });
    return () => sleep(leaseMs + severity * 5000).then(() => mend({ admin }));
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
  'a worker freezes past its lease': hang(undefined, ['workers']),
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

/** A server that hangs carries out the requests that it had taken long after their senders have given up. */
export const hangs = {
  'Redis hangs': hang('redis', ['redis']),
  'Redis is full': refusal(redisFaults.full),
  'Redis is read-only': refusal(redisFaults['read-only']),
  'the API server hangs': hang('apiserver', ['apiserver']),
  'etcd hangs': hang('etcd', ['apiserver']),
  'the webhooks hang': hang('serve', ['serve']),
};

/** Deals the faults like cards, so that each comes once before any comes again. */
export function* deal(kinds, dice) {
  for (;;) {
    const deck = Object.entries(kinds);
    while (deck.length > 0) yield deck.splice(dice.between(0, deck.length - 1), 1)[0];
  }
}
