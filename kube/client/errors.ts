export interface StatusCause {
  readonly reason?: string;
  readonly message?: string;
  readonly field?: string;
}

export interface KubeFailure {
  /** The HTTP status, or 0 when no answer came: the request may or may not have taken effect. */
  readonly status: number;
  /** Kubernetes' name for the failure, such as `Conflict` or `AlreadyExists`. */
  readonly reason: string;
  readonly message: string;
  readonly causes?: readonly StatusCause[] | undefined;
  readonly retryAfterMs?: number | undefined;
}

export class KubeError extends Error {
  override readonly name = 'KubeError';
  readonly status: number;
  readonly reason: string;
  readonly causes: readonly StatusCause[];
  readonly retryAfterMs: number | undefined;

  constructor(failure: KubeFailure, options?: ErrorOptions) {
    super(failure.message, options);
    this.status = failure.status;
    this.reason = failure.reason;
    this.causes = failure.causes ?? [];
    this.retryAfterMs = failure.retryAfterMs;
  }
}

const hasReason =
  (reason: string) =>
  (error: unknown): boolean =>
    error instanceof KubeError && error.reason === reason;

export const isNotFound = hasReason('NotFound');
export const isConflict = hasReason('Conflict');
export const isAlreadyExists = hasReason('AlreadyExists');
export const isBadAnswer = hasReason('BadAnswer');
export const isOverLimit = hasReason('OverLimit');
export const isReplyTooLarge = hasReason('ReplyTooLarge');

/** The server does not offer this kind or subresource at all. */
export function isUnserved(error: unknown): boolean {
  return error instanceof KubeError && (error.status === 404 || error.status === 405) && !isNotFound(error);
}

export function isBlockedByBudget(error: unknown): boolean {
  return error instanceof KubeError && error.causes.some(({ reason }) => reason === 'DisruptionBudget');
}
