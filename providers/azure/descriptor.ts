import { minute } from '../../kube/kinds/duration.ts';
import type { Descriptor } from '../descriptor.ts';
import { reviewSpec } from './provider-spec.ts';
import { type Action, type Endpoint, endpoints, limits } from './settings.ts';

export const azure: Descriptor<Endpoint, Action> = {
  name: 'Azure',
  endpoints,
  limits,
  readLagMs: minute,
  checkClass: reviewSpec,
  load: async (services) => new (await import('./driver.ts')).AzureDriver(services),
};
