import { minute } from '../../kube/kinds/duration.ts';
import type { Descriptor } from '../descriptor.ts';
import { reviewSpec } from './provider-spec.ts';
import { type Action, type Endpoint, endpoints, limits } from './settings.ts';

export const gcp: Descriptor<Endpoint, Action> = {
  name: 'GCP',
  endpoints,
  limits,
  readLagMs: minute,
  checkClass: reviewSpec,
  load: async (services) => new (await import('./driver.ts')).GcpDriver(services),
};
