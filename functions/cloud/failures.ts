/** Whatever a driver throws becomes a `DriverError` or a `Deferred` that is fit for a status. */
import type { SecretData } from '../../providers/driver.ts';
import { Deferred, DriverError, errorCodes } from '../../providers/errors.ts';
import { redact } from '../../providers/shared/redact.ts';
import { isLastKnownState } from './results.ts';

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

/** The original is not kept as the cause, since a log would print its text. */
export function sanitize(thrown: unknown, secret: SecretData): DriverError | Deferred {
  const text = thrown instanceof Error ? thrown.message : thrown;
  const message = typeof text === 'string' ? redact(text, secret) : 'the driver failed without a message';
  if (thrown instanceof Deferred && Number.isFinite(thrown.waitMs)) return new Deferred(message, thrown.waitMs);
  if (!(thrown instanceof DriverError) || thrown.code === 'OK' || !errorCodes.includes(thrown.code)) {
    return new UncodedError(message);
  }
  const lastKnownState = isLastKnownState(thrown.lastKnownState) ? thrown.lastKnownState : undefined;
  return new DriverError(thrown.code, message, { lastKnownState, inDoubt: thrown.inDoubt });
}
