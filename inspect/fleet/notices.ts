/** What is wrong with the pool itself. It goes above everything else, since it explains everything else. */
import { second } from '../../kube/kinds/duration.ts';
import { span } from './wording.ts';

export interface Notice {
  readonly title: string;
  readonly text: string;
}

/** What the queue says of itself. */
export interface PoolState {
  /** The scope is a namespace, or undefined for the whole pool. */
  readonly pauses: readonly { readonly scope: string | undefined; readonly since: number }[];
  readonly workers: readonly unknown[];
  readonly oldestWaitingAt?: number | undefined;
}

/** A pool that scales to zero has no worker most of the time, and takes a moment to start one. */
const startUpMs = 10 * second;

export function pausesOver({ pauses }: PoolState, namespace: string | undefined): PoolState['pauses'] {
  return pauses.filter(({ scope }) => scope === undefined || namespace === undefined || scope === namespace);
}

export function resumeCommand(namespace: string | undefined): string {
  return `millwright queue resume${namespace ? ` -n ${namespace}` : ''}`;
}

/** Given a namespace, leaves out the pauses of others. */
export function noticesOf(pool: PoolState, namespace: string | undefined, now: number): Notice[] {
  const notices = pausesOver(pool, namespace).map(({ scope, since }) => ({
    title: 'Paused',
    text:
      `${scope ? `Namespace ${scope}` : 'The whole pool'} has been paused for ${span(now - since)}. ` +
      `No machine is created, replaced or deleted until: ${resumeCommand(scope)}`,
  }));
  const waitedMs = now - (pool.oldestWaitingAt ?? now);
  if (pool.workers.length === 0 && waitedMs > startUpMs) {
    const text = `Jobs have been waiting for ${span(waitedMs)}, and no worker is alive. Start one: millwright worker`;
    notices.push({ title: 'No workers', text });
  }
  return notices;
}
