/** How soon a failed driver call is tried again. No failure stops the retries for good. */
import { type DriverError, isTransient } from '../../providers/errors.ts';
import { UncodedError } from '../cloud/failures.ts';
import { retryDelay, type Settings } from '../runtime/settings.ts';

type Cause = 'transient' | 'exhausted' | 'refused' | 'uncoded';
type Delay = keyof typeof retryDelay | 'quota';

const policy = {
  create: { transient: 'short', exhausted: 'quota', refused: 'medium', uncoded: 'medium' },
  initialize: { transient: 'short', exhausted: 'short', refused: 'short', uncoded: 'long' },
  findForDeletion: { transient: 'short', exhausted: 'medium', refused: 'medium', uncoded: 'long' },
  delete: { transient: 'short', exhausted: 'long', refused: 'long', uncoded: 'long' },
} satisfies Record<string, Record<Cause, Delay>>;

export type Activity = keyof typeof policy;

function causeOf(error: DriverError): Cause {
  if (error instanceof UncodedError) return 'uncoded';
  if (isTransient(error.code)) return 'transient';
  return error.code === 'ResourceExhausted' ? 'exhausted' : 'refused';
}

export function retryAfter(activity: Activity, error: DriverError, settings: Settings): number {
  const delay: Delay = policy[activity][causeOf(error)];
  return delay === 'quota' ? settings.resourceExhaustedRetry || retryDelay.long : retryDelay[delay];
}
