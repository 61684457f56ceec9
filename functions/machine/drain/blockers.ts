/** What keeps a drain from ending, and how that is told to an operator. */
import { KubeError } from '../../../kube/client/errors.ts';
import { second } from '../../../kube/kinds/duration.ts';
import { formatTime } from '../../../kube/kinds/time.ts';

const gravestFirst = ['error', 'blocked', 'waiting'] as const;

export interface Blocker {
  readonly kind: (typeof gravestFirst)[number];
  /** It goes into the machine's status, so it has no running count or countdown that would cause a write each pass. */
  readonly text: string;
  readonly wakeAt: number;
}

const shownBlockers = 3;

export function describeBlockers(blockers: readonly Blocker[]): string {
  const texts = gravestFirst.flatMap((kind) =>
    blockers.filter((blocker) => blocker.kind === kind).map(({ text }) => text),
  );
  const shown = texts.slice(0, shownBlockers).map((text) => (text.endsWith('.') ? text : `${text}.`));
  const rest = texts.length - shown.length;
  if (rest > 0) shown.push(rest === 1 ? '1 more pod remains.' : `${rest} more pods remain.`);
  return shown.join(' ');
}

export function describeWait(blockers: readonly Blocker[], forcedAt: number): string {
  return `${describeBlockers(blockers)} The drain will be forced at ${formatTime(forcedAt)}.`;
}

/** Nobody watches pods or volumes. Most go quickly, so a wait is checked often at first, and every 5 s in the end. */
export function recheckAt(since: number, now: number): number {
  return now + Math.round(Math.min(Math.max((now - since) / 4, second / 4), 5 * second));
}

/** Only the API server's failures are a drain's to report. Anything else, such as a lost lock, must end the pass. */
export function kubeFailure(error: unknown): KubeError {
  if (error instanceof KubeError) return error;
  throw error;
}

/** A throttled request is a wait. An error reaches `failedMachines`, on which Gardener gives up. */
export function kindOf(error: unknown): Blocker['kind'] {
  return kubeFailure(error).status === 429 ? 'waiting' : 'error';
}
