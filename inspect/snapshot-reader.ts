/** Gives the pages and the metrics a snapshot, renews it while somebody looks, and knows when it is out of date. */
import pTimeout from 'p-timeout';
import { KubeError } from '../kube/client/errors.ts';
import { minute, second } from '../kube/kinds/duration.ts';
import type { Clock, Log, Notes } from '../queue/ports.ts';
import type { Snapshot } from './fleet/rows.ts';
import { span } from './fleet/wording.ts';
import { beginSnapshot, readSnapshot, type Tally } from './snapshot.ts';

interface Needs {
  readonly notes: Notes;
  readonly clock: Clock;
  readonly log: Log;
  readonly pollPeriod: number;
  /** Shows a tally every served object, and names the namespaces that it could not list. */
  list(begin: () => Tally): Promise<{ readonly sink: Tally; readonly unread: readonly string[] }>;
}

export interface Listing {
  readonly snapshot: Snapshot | undefined;
  /** Why there is no newer snapshot, once there should be one. */
  readonly staleCause?: string | undefined;
  /** Too old to be given out as a measurement of the present. */
  readonly isExpired: boolean;
}

interface Failure {
  readonly at: number;
  readonly cause: string;
  /** The API server is in trouble. Otherwise this process just may not list, and the poll does it. */
  readonly isOutage: boolean;
}

/** How long a reader waits for a fresher snapshot before it makes do with the last. */
const patienceMs = second;
const takingNote = 'census/taking';

/** The least time between listings that readers ask for: 2 s for a small fleet, a minute for 10,000 machines. */
function paceFor(snapshot: Snapshot | undefined): number {
  return Math.max(2 * second, (snapshot?.rows.length ?? 0) * 6);
}

export class SnapshotReader {
  readonly #needs: Needs;
  #snapshot: Snapshot | undefined;
  #taking: { readonly since: number; readonly done: Promise<void> } | undefined;
  #failure: Failure | undefined;

  constructor(needs: Needs) {
    this.#needs = needs;
  }

  /**
   * When the latest snapshot is more than `paces` old, one reader in the pool takes another. It does so itself, since
   * a pool with no worker is just when an operator needs to see the fleet.
   */
  async read(paces: number): Promise<Listing> {
    const { notes, clock, pollPeriod } = this.#needs;
    const stored = await readSnapshot(notes, this.#snapshot);
    this.#snapshot = stored;
    const paceMs = paceFor(stored);
    const ageMs = clock.now() - (stored?.takenAt ?? Number.NEGATIVE_INFINITY);
    if (ageMs >= Math.max(paceMs, Math.min(paces * paceMs, 2 * pollPeriod))) {
      this.#taking ??= { since: clock.now(), done: this.#take(stored) };
      await pTimeout(this.#taking.done, { milliseconds: stored ? patienceMs : 5 * patienceMs, message: false });
      this.#snapshot = await readSnapshot(notes, stored);
    }
    return this.#judge(this.#snapshot);
  }

  #judge(snapshot: Snapshot | undefined): Listing {
    const { clock, pollPeriod } = this.#needs;
    const takenAt = snapshot?.takenAt ?? Number.NEGATIVE_INFINITY;
    const ageMs = clock.now() - takenAt;
    const failure = [this.#silence(snapshot), this.#failure].find((each) => each && each.at > takenAt);
    const isOverdue = ageMs > 2 * Math.max(pollPeriod, paceFor(snapshot)) + minute;
    if (!isOverdue && !failure?.isOutage) return { snapshot, isExpired: false };
    const staleCause = failure?.cause ?? 'No poll has finished since.';
    return { snapshot, staleCause, isExpired: isOverdue || ageMs > pollPeriod };
  }

  /** A frozen API server fails no request for a minute, which is too long to show its fleet as healthy. */
  #silence(snapshot: Snapshot | undefined): Failure | undefined {
    const { clock, pollPeriod } = this.#needs;
    const { since = clock.now() } = this.#taking ?? {};
    const waitedMs = clock.now() - since;
    if (waitedMs <= Math.max(paceFor(snapshot) / 2, Math.min(pollPeriod / 2, 5 * second))) return undefined;
    return { at: since, cause: `The API server has not answered for ${span(waitedMs)}.`, isOutage: true };
  }

  async #take(last: Snapshot | undefined): Promise<void> {
    const { notes, clock, log, list } = this.#needs;
    const at = clock.now();
    try {
      if (!(await notes.claim(takingNote, '1', paceFor(last)))) return;
      const { sink, unread } = await list(() => beginSnapshot({ notes, clock }));
      // This process has roles of its own, so only the poll may say which namespaces the pool cannot list.
      const unlisted = Object.keys(last?.unlisted ?? {});
      const refused = unread.find((namespace) => !unlisted.includes(namespace));
      if (refused) throw new Error(`Namespace ${refused} cannot be listed.`);
      await sink.publish(unlisted);
      this.#failure = undefined;
    } catch (error) {
      const cause = (error as Error).message;
      if (cause !== this.#failure?.cause) log.warn({ cause }, 'cannot list the fleet');
      this.#failure = { at, cause, isOutage: error instanceof KubeError && ![401, 403].includes(error.status) };
    } finally {
      this.#taking = undefined;
    }
  }
}
