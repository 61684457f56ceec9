/** Every reason for which a pass waits or fails. The pages, the alerts and the troubleshooting page all read it. */
import { clusterReasons } from './cluster.ts';
import type { ReasonEntry } from './entry.ts';
import { machineReasons } from './machine.ts';
import { replicationReasons } from './replication.ts';
import { statusReasons } from './status.ts';

export const reasons = { ...clusterReasons, ...machineReasons, ...replicationReasons, ...statusReasons };

export type Reason = keyof typeof reasons;

/** Redis may hold a reason that another version wrote. */
export function describeReason(reason: string | undefined): ReasonEntry | undefined {
  return reason !== undefined && Object.hasOwn(reasons, reason) ? reasons[reason as Reason] : undefined;
}
