import pTimeout from 'p-timeout';
import { Refusal } from './refusal.ts';

/** A Redis that has frozen must not hold a sender for longer than a second. */
const patienceMs = 800;

/** 503 is an answer that Knative's sources and our relay both retry. */
export async function orUnavailable(enqueuing: Promise<unknown>): Promise<void> {
  await pTimeout(enqueuing, { milliseconds: patienceMs }).catch(() => {
    throw new Refusal(503, 'the queue is not available');
  });
}
