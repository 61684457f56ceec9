/** Compute Engine's failures, with the words that Gardener classifies them by. */
import * as z from 'zod';
import { type Deferred, DriverError, type ErrorCode } from '../errors.ts';
import { type RestReply, throttled } from '../shared/rest.ts';

const errorBody = z.object({
  error: z.object({ message: z.string(), errors: z.array(z.object({ reason: z.string().optional() })).default([]) }),
});

export interface Refusal {
  readonly message: string;
  readonly reasons: readonly string[];
}

/** Undefined if something other than Google answered, such as a proxy. */
export function refusalOf({ body }: RestReply): Refusal | undefined {
  const error = errorBody.safeParse(body).data?.error;
  return error && { message: error.message, reasons: error.errors.flatMap(({ reason }) => reason ?? []) };
}

const codesByStatus: Record<number, ErrorCode> = {
  400: 'InvalidArgument',
  401: 'Unauthenticated',
  403: 'PermissionDenied',
  // An image, a network or the project. A missing instance is an answer, and never gets here.
  404: 'InvalidArgument',
  409: 'AlreadyExists',
};

export function toDriverError(action: string, reply: RestReply): DriverError | Deferred {
  const { status, headers } = reply;
  const refusal = refusalOf(reply);
  if (!refusal) return new DriverError('Unavailable', `${action}: HTTP ${status}, and no answer of Compute Engine's`);
  const { message, reasons } = refusal;
  if (status === 429 || reasons.some((reason) => /rateLimitExceeded/i.test(reason))) {
    return throttled(`${action}: Compute Engine answered rateLimitExceeded`, headers['retry-after']);
  }
  const isExhausted = reasons.includes('quotaExceeded') || message.includes('does not exist in zone');
  const code = isExhausted
    ? 'ResourceExhausted'
    : status >= 500
      ? 'Unavailable'
      : (codesByStatus[status] ?? 'Internal');
  return new DriverError(code, `${action}: Error ${status}: ${[message, ...reasons].join(', ')}`);
}

export interface OperationError {
  readonly code: string;
  readonly message: string;
}

const codesOfOperations: readonly (readonly [RegExp, ErrorCode])[] = [
  [/RESOURCE_POOL_EXHAUSTED|QUOTA|IP_SPACE_EXHAUSTED/, 'ResourceExhausted'],
  [/PERMISSION|ACCESS_DENIED/, 'PermissionDenied'],
  [/INVALID|RESOURCE_NOT_FOUND|CONDITION_NOT_MET/, 'InvalidArgument'],
  [/INTERNAL_ERROR|SERVICE_UNAVAILABLE|RATE_(LIMIT_)?EXCEEDED|RESOURCE_NOT_READY/, 'Unavailable'],
];

/** An operation that has ended is never in doubt: Compute Engine undoes what a failed one had begun. */
export function failureOf(errors: readonly OperationError[]): DriverError {
  const [, code = 'Internal'] =
    codesOfOperations.find(([pattern]) => errors.some((each) => pattern.test(each.code))) ?? [];
  return new DriverError(code, errors.map((each) => `${each.code}: ${each.message}`).join('; '), { inDoubt: false });
}
