import type { CloudServices } from '../descriptor.ts';

/** OpenStack has no limits of its own, though many clouds put some in front of it. These spare a small one. */
export const limits = {
  nova: { perSecond: 30, burst: 200 },
  neutron: { perSecond: 30, burst: 200 },
  cinder: { perSecond: 30, burst: 200 },
  glance: { perSecond: 30, burst: 200 },
};

export type Action = keyof typeof limits;
export type OpenStackServices = CloudServices<never, Action>;
