import type { CloudServices } from '../descriptor.ts';

export const endpoints = {
  endpoint: 'where Compute Engine and its sign-in are, if not at the usual address',
  'auth-endpoint': 'where tokens are issued (default: --gcp-endpoint)',
};

/** Below the 1,500 requests a minute that a project gets for each kind of call. The names are upstream's, in metrics. */
export const limits = {
  instance_create: { perSecond: 10, burst: 50 },
  instance_delete: { perSecond: 10, burst: 50 },
  instance_get: { perSecond: 20, burst: 100 },
  instance_list: { perSecond: 10, burst: 100 },
  operations_get: { perSecond: 20, burst: 100 },
};

export type Endpoint = keyof typeof endpoints;
export type Action = keyof typeof limits;
export type GcpServices = CloudServices<Endpoint, Action>;
