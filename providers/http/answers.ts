/** Turns whatever came back from a provider's address into a result or a coded error. */
import * as z from 'zod';
import { Deferred, DriverError, InProgress } from '../errors.ts';
import type { RestReply } from '../shared/rest.ts';
import {
  type Answer,
  deferral,
  deferralStatus,
  explain,
  failure,
  type Operation,
  operations,
  progress,
  progressStatus,
} from './protocol.ts';

/** Any object is a valid answer to delete, so a failure that is spelt wrongly must not pass for one. */
const codeless = z.looseObject({ code: z.never('not a known code, or it has no message').optional() });

/** `isPoll` says that an operation is under way, which a refusal to let us in does not end. */
export function readAnswer<O extends Operation>(operation: O, { status, body }: RestReply, isPoll: boolean): Answer<O> {
  const failed = failure.safeParse(body).data;
  if (failed) {
    const isLockedOut = isPoll && (failed.code === 'Unauthenticated' || failed.code === 'PermissionDenied');
    throw new DriverError(failed.code, failed.message, { ...(isLockedOut && { inDoubt: true }), ...failed });
  }
  if (status === 200) {
    const plain = codeless.safeParse(body);
    const answer = plain.success ? operations[operation].response.safeParse(body) : plain;
    if (answer.success) return answer.data as Answer<O>;
    throw new DriverError('Internal', `the provider's answer to ${operation} is invalid: ${explain(answer.error)}`, {
      inDoubt: true,
    });
  }
  const begun = status === progressStatus && 'mayTakeLong' in operations[operation] && progress.safeParse(body).data;
  if (begun) throw new InProgress(begun.message, begun.handle, begun.retryAfterMs);
  const deferred = status === deferralStatus ? deferral.safeParse(body).data : undefined;
  if (deferred) throw new Deferred(deferred.message, deferred.retryAfterMs);
  throw foreignReply(operation, status, isPoll);
}

/** A proxy, or a server that is no provider, answered. Its 404 must never pass for "no such VM". */
function foreignReply(operation: Operation, status: number, inDoubt: boolean): DriverError {
  const message = `the provider answered ${operation} with HTTP ${status} and no error code`;
  if (status === 401) return new DriverError('Unauthenticated', `${message}; check its token`, { inDoubt });
  if (status === 403)
    return new DriverError('PermissionDenied', `${message}; check its token or client certificate`, { inDoubt });
  return new DriverError(status >= 500 || status === deferralStatus ? 'Unavailable' : 'Unknown', message);
}
