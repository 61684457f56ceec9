import { minute } from '../../kube/kinds/duration.ts';
import type { Limit } from '../shared/rate-limit.ts';

export const awsProvider = 'AWS';

/** EC2's own defaults, which count every caller in an account and region together. */
export const defaultLimits = {
  RunInstances: { perSecond: 2, burst: 5 },
  TerminateInstances: { perSecond: 5, burst: 100 },
  DescribeInstances: { perSecond: 20, burst: 100 },
  DescribeImages: { perSecond: 20, burst: 100 },
  ModifyNetworkInterfaceAttribute: { perSecond: 5, burst: 100 },
  AssignIpv6Addresses: { perSecond: 5, burst: 100 },
} as const satisfies Record<string, Limit>;

export type Action = keyof typeof defaultLimits;

export const defaultReadLag = 5 * minute;

/** The operator's, and out of any class's reach. */
export interface AwsSettings {
  readonly endpoint?: URL | undefined;
  /** Defaults to `endpoint`. */
  readonly stsEndpoint?: URL | undefined;
  readonly tokenDir?: string | undefined;
  readonly limits?: Partial<Record<Action, Limit>> | undefined;
  readonly readLagMs?: number | undefined;
}
