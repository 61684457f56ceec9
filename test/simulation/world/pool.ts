import { second } from '../../../kube/kinds/duration.ts';
import { LockLost } from '../../../queue/lock-lost.ts';
import type { Alarm, Outcome, Reconciler } from '../../../queue/ports.ts';
import { type Schedule, scheduleAfter } from '../../../queue/schedule.ts';
import type { Dice } from './dice.ts';
import { Process } from './process.ts';
import type { Queue } from './queue.ts';
import type { Job, Redis } from './redis.ts';
import type { Timeline } from './timeline.ts';

export interface PassRecord {
  readonly key: string;
  readonly worker: Process;
  readonly beganAt: number;
  /** Both are absent while it runs, and for ever if its worker died. */
  endedAt?: number;
  outcome?: Outcome;
}

interface Worker {
  readonly process: Process;
  readonly reconcile: Reconciler;
  job?: Job | undefined;
}

interface Needs {
  readonly timeline: Timeline;
  readonly redis: Redis;
  readonly queue: Queue;
  readonly dice: Dice;
  readonly resyncMs: number;
  reconcilerFor(process: Process): Reconciler;
}

/** How long a stopped worker keeps its job. */
export const leaseMs = 6 * second;

/** Gives waiting jobs to workers. A worker that is killed is replaced by one that remembers nothing. */
export class Pool {
  readonly passes: PassRecord[] = [];
  /** How many workers may run at once. With 0, jobs only pile up. */
  size: number;
  /** Picks the next job; the real queue takes the oldest. */
  choose = (keys: ReadonlySet<string>): string | undefined => keys.values().next().value;
  /** When a pass that begins now must have ended, as on a host that runs for a bounded time. */
  deadline = (): number => Number.POSITIVE_INFINITY;
  /** With false, a worker believes in its lock to the end. */
  checksLocks = true;
  /** A reconciler never throws; if one did, this is what. */
  escaped: unknown;
  readonly #needs: Needs;
  readonly #workers = new Set<Worker>();
  #hired = 0;
  #isDispatching = false;

  constructor(size: number, needs: Needs) {
    this.size = size;
    this.#needs = needs;
  }

  /** The workers that are in a pass. */
  get busy(): Process[] {
    return [...this.#workers].filter(({ job }) => job).map(({ process }) => process);
  }

  /** Whether a pass waits for something outside the world, such as a module that is loading. */
  get isWaitingOutside(): boolean {
    for (const { job, process } of this.#workers) if (job && process.awaitedReplies === 0) return true;
    return false;
  }

  /** Taking a job takes a moment, so that passes which wake each other for ever cannot stop the clock. */
  nudge(): void {
    if (this.#isDispatching) return;
    this.#isDispatching = true;
    this.#needs.timeline.after(1, () => {
      this.#isDispatching = false;
      const { waiting } = this.#needs.redis.data;
      while (waiting.size > 0 && this.busy.length < this.size) this.start(this.choose(waiting) as string);
    });
  }

  start(key: string): PassRecord {
    const worker = [...this.#workers].find(({ job, process }) => !job && !process.isStopped) ?? this.#hire();
    const record = { key, worker: worker.process, beganAt: this.#needs.timeline.now() };
    this.passes.push(record);
    this.#work(worker, record).catch((error) => {
      this.escaped ??= error;
    });
    return record;
  }

  async #work(worker: Worker, record: PassRecord): Promise<void> {
    const { timeline, redis, queue, dice, resyncMs } = this.#needs;
    const { key, beganAt: startedAt } = record;
    const job = queue.begin(key);
    worker.job = job;
    worker.process.job = { key, beganAt: startedAt, isHeld: () => queue.holds(job) };
    const previous = redis.data.entries.get(key);
    const confirm = async (): Promise<void> => {
      if (this.checksLocks && !queue.holds(job)) throw new LockLost(`the lock on ${key} was lost`);
    };
    const report = await worker.reconcile({ key, previous, deadline: this.deadline(), confirm });
    if (worker.process.isStopped) await worker.process.awaitThaw();
    const now = timeline.now();
    Object.assign(record, { endedAt: now, outcome: report.outcome });
    worker.job = undefined;
    const skew = worker.process.clock.now() - now;
    const times = { startedAt: startedAt + skew, now: now + skew, resyncMs, jitter: dice.fraction() };
    queue.finish(job, report, inTrueTime(scheduleAfter(report, previous, times), skew));
    if (redis.data.waiting.size > 0) this.nudge();
  }

  #hire(): Worker {
    const { timeline, queue, reconcilerFor } = this.#needs;
    const process = new Process(`w${++this.#hired}`, timeline, (until) => {
      const { job } = worker;
      if (job && until > timeline.now() + leaseMs) timeline.after(leaseMs, () => queue.revoke(job));
      if (process.isDead) this.#workers.delete(worker);
      this.nudge();
    });
    const worker: Worker = { process, reconcile: reconcilerFor(process) };
    this.#workers.add(worker);
    return worker;
  }
}

/** A worker books a timer as a delay from what it takes for the present. */
function inTrueTime(schedule: Schedule, skew: number): Schedule {
  const shifted = (timer: Alarm | undefined) => timer && { ...timer, at: timer.at - skew };
  return skew === 0 ? schedule : { ...schedule, timer: shifted(schedule.timer), alarm: shifted(schedule.alarm) };
}
