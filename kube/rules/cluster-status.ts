/** What the pool last found out about one served namespace. It is kept as a note, for the pages and the metrics. */
import type { Consent } from './consent.ts';

export interface ClusterStatus {
  readonly consent: Consent;
  /** When the namespace was first seen in this state. */
  readonly stateSince: number;
  /** When it was last seen so by a pass of its own. The poll confirms it without renewing this. */
  readonly seenAt: number;
}

export function clusterStatusNote(namespace: string): string {
  return `cluster/${namespace}`;
}

export function parseClusterStatus(note: string | undefined): ClusterStatus | undefined {
  return note === undefined ? undefined : JSON.parse(note);
}

/** Whether the state has been unknown for so long that timeouts count anew once it is active. */
export function isLongOutage(status: ClusterStatus | undefined, limitMs: number): boolean {
  return status?.consent.state === 'unknown' && status.seenAt - status.stateSince >= Math.max(limitMs, 1);
}

/** A VM without a Machine that the sweep will not delete. */
export interface SparedVm {
  readonly providerID: string;
  readonly machineName: string;
  readonly className: string;
  readonly reason: SpareReason;
}

export const spareReasons = {
  'node-ready': 'its Node is Ready',
  'only-vm': 'it has the name of a Machine whose own VM is not listed',
  'nodes-unreadable': "the target's Nodes cannot be listed",
  'target-suspect': "the target has none of the machines' Nodes",
  'too-many': 'too many of the listed VMs have no Machine',
  'not-ours': 'nothing shows that it belongs to this namespace',
} as const;

export type SpareReason = keyof typeof spareReasons;

/** Holds the `SparedVm`s of the namespace's last sweep, as JSON. Absent when there are none. */
export function sparedVmsNote(namespace: string): string {
  return `spared-vms/${namespace}`;
}
