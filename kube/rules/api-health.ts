/** What all workers know of a cluster's API servers. It is kept as a note, under `apiHealthNote(namespace)`. */

export interface ApiHealth {
  /** Health timeouts count from no earlier than this. */
  readonly reachableSince: number;
  /** When the current run of failed probes began. */
  readonly downSince?: number | undefined;
  /** While true, only deletions go on. */
  readonly frozen: boolean;
}

export function apiHealthNote(namespace: string): string {
  return `api-health/${namespace}`;
}

export function parseApiHealth(note: string | undefined): ApiHealth | undefined {
  return note === undefined ? undefined : JSON.parse(note);
}

export function afterFailedProbe(health: ApiHealth, startedAt: number, now: number, outageLimit: number): ApiHealth {
  const downSince = health.downSince ?? startedAt;
  return { ...health, downSince, frozen: health.frozen || now - downSince > outageLimit };
}

export function afterGoodProbe({ frozen, reachableSince }: ApiHealth, now: number): ApiHealth {
  return { frozen: false, reachableSince: frozen ? now : reachableSince };
}
