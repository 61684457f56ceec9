import { setTimeout as sleep } from 'node:timers/promises';
import type { Clock } from '../../queue/ports.ts';

/** For the virtual cloud and the contract check, which run outside any worker and so may sleep. */
export interface Time extends Clock {
  sleep(ms: number): Promise<void>;
}

export const realTime: Time = { now: Date.now, sleep };
