/** In the order of their numbers, from 0. */
export const errorCodes = [
  'OK',
  'Canceled',
  'Unknown',
  'InvalidArgument',
  'DeadlineExceeded',
  'NotFound',
  'AlreadyExists',
  'PermissionDenied',
  'ResourceExhausted',
  'FailedPrecondition',
  'Aborted',
  'OutOfRange',
  'Unimplemented',
  'Internal',
  'Unavailable',
  'DataLoss',
  'Unauthenticated',
  'Uninitialized',
] as const;

export type ErrorCode = (typeof errorCodes)[number];

export interface DriverErrorOptions extends ErrorOptions {
  readonly lastKnownState?: string | undefined;
  /** The call may have taken effect although it failed, as when its reply was lost. */
  readonly inDoubt?: boolean | undefined;
}

const transientCodes: readonly ErrorCode[] = ['Unknown', 'DeadlineExceeded', 'Aborted', 'Unavailable'];

export function isTransient(code: ErrorCode): boolean {
  return transientCodes.includes(code);
}

export class DriverError extends Error {
  override readonly name = 'DriverError';
  readonly code: ErrorCode;
  readonly lastKnownState: string | undefined;
  readonly inDoubt: boolean;

  constructor(code: ErrorCode, message: string, options: DriverErrorOptions = {}) {
    super(message, options);
    this.code = code;
    this.lastKnownState = options.lastKnownState;
    this.inDoubt = options.inDoubt ?? (isTransient(code) || code === 'Canceled');
  }
}

/** A rate limit held the call back, so it had no effect. That is a wait, not a failure. */
export class Deferred extends Error {
  override readonly name = 'Deferred';
  readonly waitMs: number;

  constructor(message: string, waitMs: number) {
    super(message);
    this.waitMs = waitMs;
  }
}

export const longestHandle = 1024;

/** The cloud has begun the operation and needs longer. The same call is made again after `waitMs`, with `handle`. */
export class InProgress extends Error {
  override readonly name = 'InProgress';
  /** Stored on the Machine, so it must hold no secret. */
  readonly handle: string;
  readonly waitMs: number;

  constructor(message: string, handle: string, waitMs: number) {
    super(message);
    this.handle = handle;
    this.waitMs = waitMs;
  }
}

/** The error for a call whose signal fired before `who` had answered. */
export function interrupted(who: string, signal: AbortSignal): DriverError {
  return signal.reason?.name === 'TimeoutError'
    ? new DriverError('DeadlineExceeded', `${who} did not answer in time`)
    : new DriverError('Canceled', `the call to ${who} was canceled`);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is DriverError {
  return error instanceof DriverError && codes.includes(error.code);
}
