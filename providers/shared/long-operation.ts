/** What every call of an operation that takes several calls has in common. */
import { second } from '../../kube/kinds/duration.ts';
import { Deferred, DriverError, InProgress, isTransient } from '../errors.ts';

export interface Progress {
  /** What the last call was waiting for, from its handle. */
  readonly step: string | undefined;
  /** Where the operation is under way. A driver may set it, and gets it back although the class is edited meanwhile. */
  place: string | undefined;
  hasChanged: boolean;
}

class FailedRead extends DriverError {}

/** A handle is `STEP[@PLACE]`. Its step ends in one of these for each call in a row that could not reach the cloud. */
const missMark = '!';
const toleratedMisses = 3;
const retryMs = 5 * second;

/**
 * A rate limit that stops a call half way is reported as progress. So are a few failed polls: an operation is polled
 * dozens of times, and one bad answer among them says nothing about how it is going.
 */
export async function advance<T>(handle: string | undefined, run: (progress: Progress) => Promise<T>): Promise<T> {
  const [marked, ...place] = handle?.split('@') ?? [];
  const [step, ...misses] = marked?.split(missMark) ?? [];
  const progress: Progress = { step, place: place.join('@') || undefined, hasChanged: false };
  const inProgress = ({ message }: Error, next: string, waitMs: number): InProgress =>
    new InProgress(message, progress.place ? `${next}@${progress.place}` : next, waitMs);
  try {
    return await run(progress);
  } catch (error) {
    if (error instanceof InProgress) throw inProgress(error, error.handle, error.waitMs);
    const current = progress.step || 'begun';
    if (error instanceof Deferred && progress.hasChanged) throw inProgress(error, current, error.waitMs);
    if (!handle || !(error instanceof FailedRead)) throw error;
    if (isTransient(error.code) && misses.length < toleratedMisses) {
      throw inProgress(error, current + missMark.repeat(misses.length + 1), retryMs);
    }
    // What the earlier calls began may still be under way.
    throw new DriverError(error.code, error.message, { inDoubt: true });
  }
}

/** A request that only reads has had no effect, however it failed. */
export function withoutEffect(error: unknown): never {
  throw error instanceof DriverError ? new FailedRead(error.code, error.message, { inDoubt: false }) : error;
}
