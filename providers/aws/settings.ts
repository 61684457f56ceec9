import type { CloudServices } from '../descriptor.ts';

export const endpoints = {
  endpoint: 'where EC2 and STS are, if not at the usual address',
  'sts-endpoint': 'where STS is (default: --aws-endpoint)',
};

/** EC2's own defaults, which count every caller in an account and region together. */
export const limits = {
  RunInstances: { perSecond: 2, burst: 5 },
  TerminateInstances: { perSecond: 5, burst: 100 },
  DescribeInstances: { perSecond: 20, burst: 100 },
  DescribeImages: { perSecond: 20, burst: 100 },
  ModifyNetworkInterfaceAttribute: { perSecond: 5, burst: 100 },
  AssignIpv6Addresses: { perSecond: 5, burst: 100 },
};

export type Endpoint = keyof typeof endpoints;
export type Action = keyof typeof limits;
export type AwsServices = CloudServices<Endpoint, Action>;
