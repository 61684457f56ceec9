/** Whatever a driver throws becomes a `DriverError`, a `Deferred` or an `InProgress` that is fit for a status. */
import { minute } from '../../../kube/kinds/duration.ts';
import type { SecretData, Vm } from '../../../providers/driver.ts';
import { Deferred, DriverError, errorCodes, InProgress, longestHandle } from '../../../providers/errors.ts';
import { redact, removeSecrets } from '../../../providers/shared/redact.ts';
import { lastKnownState as storableState } from './results.ts';

/** Whatever wait a driver asks for, it is neither hammered nor forgotten. */
const shortestPollMs = 100;
const longestWaitMs = 10 * minute;

/** The driver threw something without a code, which is most likely a bug in it. */
export class UncodedError extends DriverError {
  constructor(message: string) {
    super('Unknown', message);
  }
}

/** Upstream's wording, which Gardener searches descriptions for. */
export function describeError({ code, message }: DriverError): string {
  return `machine codes error: code = [${code}] message = [${message}]`;
}

/**
 * The original is not kept as the cause, since a log would print its text. `known` is what readers of the Machine can
 * see anyway, such as its name and class, and so need not be hidden although the user data has it too.
 */
export function sanitize(thrown: unknown, secret: SecretData, known?: unknown): DriverError | Deferred | InProgress {
  const text = thrown instanceof Error ? thrown.message : thrown;
  const message = typeof text === 'string' ? redact(text, secret, known) : 'the driver failed without a message';
  if (thrown instanceof Deferred && Number.isFinite(thrown.waitMs)) {
    return new Deferred(message, Math.min(thrown.waitMs, longestWaitMs));
  }
  if (thrown instanceof InProgress && Number.isFinite(thrown.waitMs)) {
    const { handle, waitMs } = thrown;
    if (!handle || handle.length > longestHandle) return new UncodedError('the driver gave an unusable handle');
    const storable = removeSecrets(handle, secret, known).slice(0, longestHandle);
    return new InProgress(message, storable, Math.min(Math.max(waitMs, shortestPollMs), longestWaitMs));
  }
  if (!(thrown instanceof DriverError) || thrown.code === 'OK' || !errorCodes.includes(thrown.code)) {
    return new UncodedError(message);
  }
  const { data: lastKnownState } = storableState.safeParse(thrown.lastKnownState);
  return new DriverError(
    thrown.code,
    message,
    sanitizeResult({ lastKnownState, inDoubt: thrown.inDoubt }, secret, known),
  );
}

/** `lastKnownState` is the only free text in a result, and it is stored in the Machine's status. */
export function sanitizeResult<T>(result: T, secret: SecretData, known?: unknown): T {
  const { lastKnownState } = result as Pick<Vm, 'lastKnownState'>;
  return lastKnownState ? { ...result, lastKnownState: removeSecrets(lastKnownState, secret, known) } : result;
}
