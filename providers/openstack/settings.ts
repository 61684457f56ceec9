import type { CloudServices } from '../descriptor.ts';

/** OpenStack has no limits of its own, though many clouds put some in front of it. These spare a small one. */
export const limits = {
  read: { perSecond: 50, burst: 250 },
  write: { perSecond: 10, burst: 100 },
  delete: { perSecond: 10, burst: 100 },
};

export type Action = keyof typeof limits;
export type OpenStackServices = CloudServices<never, Action>;
