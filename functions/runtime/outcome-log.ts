import { describeReason } from '../../kube/reasons/table.ts';
import type { Outcome, Run } from '../../queue/ports.ts';
import type { Services } from './services.ts';

/** Tells the log and the key's history what a pass waits for, once for each change. It never fails. */
export async function logOutcome({ log, history, clock }: Services, run: Run, outcome: Outcome): Promise<void> {
  const { key, previous } = run;
  if (outcome.kind === 'gone' || outcome.kind === 'settled' || outcome.message === previous?.message) return;
  const { reason, message } = outcome;
  if (describeReason(reason)?.severity === 'routine') return log.debug({ key, reason }, 'pass will be repeated');
  if (outcome.kind === 'failed') log.warn({ key, reason, cause: message }, 'pass failed');
  else log.debug({ key, reason, cause: message }, 'pass is waiting');
  await history
    .add(key, { at: clock.now(), text: message })
    .catch(() => log.debug({ key }, 'history is not available'));
}
