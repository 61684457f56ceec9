/** The provider's end of the protocol, for any `Driver`. */
import type { FastifyInstance } from 'fastify';
import type { PersistentVolumeSpec } from '../../kube/kinds/core.ts';
import type { CreateRequest, Driver } from '../driver.ts';
import { Deferred, DriverError, type ErrorCode, InProgress } from '../errors.ts';
import {
  deferralStatus,
  explain,
  type Operation,
  operationNames,
  operations,
  pathOf,
  progressStatus,
} from './protocol.ts';

/** Each operation reads only the fields that its schema has checked. */
type AnyRequest = CreateRequest & { readonly volumes: readonly PersistentVolumeSpec[] };

const calls: Record<Operation, (driver: Driver, request: AnyRequest) => Promise<object>> = {
  traits: (driver, request) => driver.traits(request),
  create: (driver, request) => driver.create(request),
  initialize: (driver, request) => driver.initialize(request),
  status: (driver, request) => driver.status(request),
  delete: (driver, request) => driver.delete(request),
  list: async (driver, request) => ({ vms: await driver.list(request) }),
  'volume-ids': async (driver, request) => ({ volumeIds: await driver.volumeIds(request) }),
};

const statuses: Partial<Record<ErrorCode, number>> = {
  InvalidArgument: 400,
  Unauthenticated: 401,
  PermissionDenied: 403,
  NotFound: 404,
  Unimplemented: 501,
  Unavailable: 503,
};

/** A call runs to its end even if the caller has gone, as it would in a cloud. */
const neverAborted = new AbortController().signal;

function decode(operation: Operation, body: unknown): AnyRequest {
  const parsed = operations[operation].request.safeParse(body);
  if (!parsed.success) throw new DriverError('InvalidArgument', explain(parsed.error));
  const secret = Object.entries(parsed.data.secret).map(([key, value]) => [key, Buffer.from(value, 'base64')]);
  return { ...parsed.data, secret: Object.fromEntries(secret), signal: neverAborted } as unknown as AnyRequest;
}

export function addProtocolRoutes(app: FastifyInstance, driver: Driver): void {
  for (const operation of operationNames) {
    app.post(pathOf(operation), async ({ body }, reply) => {
      try {
        return await calls[operation](driver, decode(operation, body));
      } catch (error) {
        if (error instanceof Deferred) {
          return reply.code(deferralStatus).send({ message: error.message, retryAfterMs: Math.ceil(error.waitMs) });
        }
        if (error instanceof InProgress) {
          const { message, handle, waitMs } = error;
          return reply.code(progressStatus).send({ message, handle, retryAfterMs: Math.ceil(waitMs) });
        }
        if (!(error instanceof DriverError)) throw error;
        const { code, message, lastKnownState, inDoubt } = error;
        return reply.code(statuses[code] ?? 500).send({ code, message, lastKnownState, inDoubt });
      }
    });
  }
}
