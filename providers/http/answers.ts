/** Turns whatever came back from a provider's address into a result or a coded error. */
import * as z from 'zod';
import type { SecretData } from '../driver.ts';
import { Deferred, DriverError, interrupted } from '../errors.ts';
import { redact } from '../shared/redact.ts';
import { type Answer, deferral, deferralStatus, explain, failure, type Operation, operations } from './protocol.ts';

export interface Reply {
  readonly status: number;
  readonly text: string;
}

/** Any object is a valid answer to delete, so a failure that is spelt wrongly must not pass for one. */
const codeless = z.looseObject({ code: z.never('not a known code, or it has no message').optional() });

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function readAnswer<O extends Operation>(operation: O, { status, text }: Reply, secret: SecretData): Answer<O> {
  const body = parseJson(text);
  const failed = failure.safeParse(body).data;
  if (failed) throw new DriverError(failed.code, redact(failed.message, secret), failed);
  if (status === 200) {
    const plain = codeless.safeParse(body);
    const answer = plain.success ? operations[operation].response.safeParse(body) : plain;
    if (answer.success) return answer.data as Answer<O>;
    throw new DriverError('Internal', `the provider's answer to ${operation} is invalid: ${explain(answer.error)}`, {
      inDoubt: true,
    });
  }
  const deferred = status === deferralStatus ? deferral.safeParse(body).data : undefined;
  if (deferred) throw new Deferred(redact(deferred.message, secret), deferred.retryAfterMs);
  throw foreignReply(operation, status);
}

/** A proxy, or a server that is no provider, answered. Its 404 must never pass for "no such VM". */
function foreignReply(operation: Operation, status: number): DriverError {
  const message = `the provider answered ${operation} with HTTP ${status} and no error code`;
  if (status === 401) return new DriverError('Unauthenticated', `${message}; check its token`);
  if (status === 403) return new DriverError('PermissionDenied', `${message}; check its token or client certificate`);
  return new DriverError(status >= 500 || status === deferralStatus ? 'Unavailable' : 'Unknown', message);
}

export function unreachable(url: URL, error: unknown, signal: AbortSignal): DriverError {
  if (signal.aborted) return interrupted(`the provider at ${url.origin}`, signal);
  const { code, message } = error as NodeJS.ErrnoException;
  const neverConnected = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT'].includes(code ?? '');
  return new DriverError('Unavailable', `no answer from the provider at ${url.origin}: ${message || code}`, {
    cause: error,
    inDoubt: !neverConnected,
  });
}
