import { minute } from '../../kube/kinds/duration.ts';
import type { Descriptor } from '../descriptor.ts';
import { reviewSpec } from './provider-spec.ts';
import { type Action, type Endpoint, endpoints, limits } from './settings.ts';

export const aws: Descriptor<Endpoint, Action> = {
  name: 'AWS',
  endpoints,
  limits,
  readLagMs: 5 * minute,
  checkClass: reviewSpec,
  load: async (services) => new (await import('./driver.ts')).AwsDriver(services),
};
