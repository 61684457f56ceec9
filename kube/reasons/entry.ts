/** What is known about one reason for which a pass waits or fails. */
export interface ReasonEntry {
  /**
   * `routine` passes by itself and is not shown. `progress` is work that takes its time. `stuck` lasts until somebody
   * acts. A pass that failed counts as trouble whatever its reason, unless that is `routine`.
   */
  readonly severity: 'routine' | 'progress' | 'stuck';
  /** Whether it holds every object of a cluster, and so is shown once for them all. */
  readonly clusterWide?: true;
  /** Where it stands in the troubleshooting page. */
  readonly symptom: Symptom;
  /** A clause that says what is the matter, in Markdown. */
  readonly cause: string;
  /** A clause that says what an operator should do, in Markdown. */
  readonly remedy: string;
  /** The alert that fires when it lasts. */
  readonly alert: 'MillwrightNeedsAttention' | 'MillwrightClusterOnHold' | 'MillwrightSharedFailure' | 'none';
}

export type Symptom = 'cluster' | 'not-coming-up' | 'not-replaced' | 'not-going' | 'rollout' | 'background';

export type ReasonTable = Readonly<Record<string, ReasonEntry>>;
