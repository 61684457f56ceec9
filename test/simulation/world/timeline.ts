import type { Clock } from '../../../queue/ports.ts';

interface Appointment {
  readonly at: number;
  readonly order: number;
  readonly act: () => void;
}

const comesBefore = (a: Appointment, b: Appointment): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

/** The virtual clock, and everything that is to happen on it. Time moves only in `step`. */
export class Timeline implements Clock {
  /** Latest first, so that the next one is popped. */
  readonly #agenda: Appointment[] = [];
  #now: number;
  #booked = 0;

  constructor(start: number) {
    this.#now = start;
  }

  now(): number {
    return this.#now;
  }

  at(time: number, act: () => void): void {
    const appointment = { at: Math.max(Math.ceil(time), this.#now), order: this.#booked++, act };
    this.#agenda.splice(this.#agenda.findLastIndex((each) => comesBefore(appointment, each)) + 1, 0, appointment);
  }

  after(ms: number, act: () => void): void {
    this.at(this.#now + ms, act);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Does the next thing that is due by `limit`. When there is none, moves to `limit` and gives false. */
  step(limit: number): boolean {
    const next = this.#agenda.at(-1);
    if (!next || next.at > limit) {
      this.#now = Math.max(this.#now, limit);
      return false;
    }
    this.#agenda.pop();
    this.#now = next.at;
    next.act();
    return true;
  }
}
