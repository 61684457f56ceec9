import { isConflict, KubeError } from '../../kube/client/errors.ts';
import { hour } from '../../kube/kinds/duration.ts';
import type { Consent } from '../../kube/rules/consent.ts';
import { Deferred, InProgress } from '../../providers/errors.ts';
import { LockLost } from '../../queue/lock-lost.ts';
import type { Failed, Waiting } from '../../queue/ports.ts';
import { ConsentWithheld } from './consent-gate.ts';
import { failed, waiting } from './outcome.ts';
import { retryDelay } from './settings.ts';

/** What follows from an error that a reconciler did not handle. */
export function outcomeOfError(error: unknown, now: number): Waiting | Failed {
  const message = error instanceof Error ? error.message : String(error);
  if (error instanceof ConsentWithheld) return outcomeOfConsent(error.consent, message, now);
  if (error instanceof InProgress) return waiting('in-progress', message, now + error.waitMs);
  if (error instanceof Deferred) return waiting('rate-limit', message, now + error.waitMs);
  if (error instanceof LockLost) return failed('lock-lost', message, retryDelay.conflict);
  if (isConflict(error)) return failed('conflict', message, retryDelay.conflict);
  if (error instanceof KubeError) return failed('api-error', message, error.retryAfterMs ?? retryDelay.short);
  return failed('error', message, retryDelay.short);
}

/** Whatever makes the namespace active also wakes its keys, so this timer is only a last resort. */
function outcomeOfConsent({ state, cause }: Consent, message: string, now: number): Waiting | Failed {
  if (state === 'unknown' || state === 'active') return failed('consent-unknown', message, retryDelay.short);
  const reason = state === 'paused' ? 'namespace-paused' : cause === 'upstream-lease' ? cause : state;
  return waiting(reason, message, now + 12 * hour);
}
