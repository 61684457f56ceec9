import { isConflict, KubeError } from '../../kube/client/errors.ts';
import { Deferred } from '../../providers/errors.ts';
import { LockLost } from '../../queue/lock-lost.ts';
import type { Outcome } from '../../queue/ports.ts';
import { failed, waiting } from './outcome.ts';
import { retryDelay } from './settings.ts';

/** What follows from an error that a reconciler did not handle. */
export function outcomeOfError(error: unknown, now: number): Outcome {
  const message = error instanceof Error ? error.message : String(error);
  if (error instanceof Deferred) return waiting('rate-limit', message, now + error.waitMs);
  if (error instanceof LockLost) return failed('lock-lost', message, retryDelay.conflict);
  if (isConflict(error)) return failed('conflict', message, retryDelay.conflict);
  if (error instanceof KubeError) return failed('api-error', message, error.retryAfterMs ?? retryDelay.short);
  return failed('error', message, retryDelay.short);
}
