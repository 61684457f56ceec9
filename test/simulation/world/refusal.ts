import { KubeError, type StatusCause } from '../../../kube/client/errors.ts';

const statusOf = {
  NoAnswer: 0,
  BadRequest: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotFound: 404,
  Conflict: 409,
  AlreadyExists: 409,
  Invalid: 422,
  TooManyRequests: 429,
  InternalError: 500,
  ServiceUnavailable: 503,
  Timeout: 504,
} as const;

type Reason = keyof typeof statusOf;

export function refusal(reason: Reason, message: string, causes?: readonly StatusCause[]): KubeError {
  return new KubeError({ status: statusOf[reason], reason, message, causes });
}

/** What an API server means by an HTTP status; 0 stands for no answer. */
export function refusalWith(status: number): KubeError {
  const [reason = 'Unknown'] = Object.entries(statusOf).find(([, each]) => each === status) ?? [];
  return new KubeError({ status, reason, message: `injected failure: ${reason}` });
}
