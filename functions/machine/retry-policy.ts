/** How soon a failed driver call is tried again. No failure stops the retries for good. */
import { minute } from '../../kube/kinds/duration.ts';
import { type DriverError, isTransient } from '../../providers/errors.ts';
import { UncodedError } from '../runtime/cloud/failures.ts';
import { retryDelay, type Settings } from '../runtime/settings.ts';

type Cause = 'transient' | 'exhausted' | 'refused' | 'uncoded';
type Delay = keyof typeof retryDelay | 'quota' | 'mend';

const policy = {
  create: { transient: 'short', exhausted: 'quota', refused: 'medium', uncoded: 'medium' },
  initialize: { transient: 'short', exhausted: 'short', refused: 'short', uncoded: 'long' },
  findForDeletion: { transient: 'short', exhausted: 'medium', refused: 'mend', uncoded: 'mend' },
  delete: { transient: 'short', exhausted: 'long', refused: 'mend', uncoded: 'mend' },
} satisfies Record<string, Record<Cause, Delay>>;

export type Activity = keyof typeof policy;

function causeOf(error: DriverError): Cause {
  if (error instanceof UncodedError) return 'uncoded';
  if (isTransient(error.code)) return 'transient';
  return error.code === 'ResourceExhausted' ? 'exhausted' : 'refused';
}

export function retryAfter(activity: Activity, error: DriverError, settings: Settings): number {
  const delay: Delay = policy[activity][causeOf(error)];
  // Secrets are not watched, and a deletion that mended credentials would end must not wait for long.
  if (delay === 'mend') return minute;
  return delay === 'quota' ? settings.resourceExhaustedRetry || retryDelay.long : retryDelay[delay];
}
