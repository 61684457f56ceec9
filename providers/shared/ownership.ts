import { DriverError } from '../errors.ts';

/** A VM is touched only once the class's ownership tags have been seen on it, however it was named. */
export function requireTags(providerID: string, wanted: readonly string[], present: readonly string[]): void {
  const missing = wanted.filter((tag) => !present.includes(tag));
  if (missing.length === 0) return;
  const message = `${providerID} lacks the ownership tags ${missing.join(', ')}, so it may be another cluster's`;
  throw new DriverError('FailedPrecondition', message);
}
