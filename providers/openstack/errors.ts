/** A service's own name and text for an error stay in every message, since Gardener classifies errors by them. */
import { type Deferred, DriverError, type ErrorCode } from '../errors.ts';
import { removeSecrets } from '../shared/redact.ts';
import { type RestReply, throttled } from '../shared/rest.ts';

interface Fault {
  readonly name: string | undefined;
  readonly message: string;
}

const quota = /quota|LimitExceeded|Maximum number of .{0,60}exceeded/i;
const noCapacity = /No valid host was found|IpAddressGenerationFailure|No more IP addresses/;

const statusCodes: Record<number, ErrorCode> = {
  400: 'InvalidArgument',
  401: 'Unauthenticated',
  403: 'PermissionDenied',
  404: 'NotFound',
  408: 'Unavailable',
};

/** Each service wraps it differently: `{itemNotFound: {message}}`, `{NeutronError: {type, message}}`, `{message}`. */
function faultIn(body: unknown): Fault | undefined {
  for (const [key, value] of [['', body], ...Object.entries(body ?? {})]) {
    const { type, title, message } = (value ?? {}) as Record<string, unknown>;
    const name = String(type ?? title ?? key);
    if (typeof message === 'string') return { name: /^[\w ]{1,60}$/.test(name) ? name : undefined, message };
  }
  return undefined;
}

/** Only the service itself can say that something is absent. A proxy, or a wrong address, answers 404 too. */
export function isAbsence({ status, body }: RestReply): boolean {
  return status === 404 && /^(item|Port)NotFound$/.test(faultIn(body)?.name ?? '');
}

/** `token` is the one that was sent. It is in no Secret, so nobody else would remove it from the text. */
export function toError(what: string, reply: RestReply, token = ''): DriverError | Deferred {
  const { status, headers } = reply;
  const { name, message = '' } = faultIn(reply.body) ?? {};
  const isQuota = [403, 409, 413].includes(status) && quota.test(`${name} ${message}`);
  if (status === 429 || (name === 'overLimit' && !isQuota && headers['retry-after'])) {
    return throttled(`OpenStack is throttling requests to ${what}`, headers['retry-after']);
  }
  const byStatus = statusCodes[status] ?? (status >= 400 && status < 500 ? 'Internal' : 'Unavailable');
  const code = isQuota || noCapacity.test(`${name} ${message}`) ? 'ResourceExhausted' : byStatus;
  // Gardener's words for these two, which the services do not always use.
  const words = [isQuota && 'Quota exceeded', status === 401 && 'Authentication failed'];
  const text = [what, name, ...words, removeSecrets(message.slice(0, 2000), { token: Buffer.from(token) })]
    .filter(Boolean)
    .join(': ');
  const requestId = headers['x-openstack-request-id'];
  return new DriverError(code, `${text} (HTTP ${status}${requestId ? `, request ${requestId}` : ''})`);
}

/** For a server that Nova accepted, and then put in the state `ERROR`. */
export function toServerError(what: string, fault = 'Nova gives no reason'): DriverError {
  const code = noCapacity.test(fault) || quota.test(fault) ? 'ResourceExhausted' : 'Internal';
  return new DriverError(code, `${what}: ${fault}`);
}
