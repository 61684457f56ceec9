import { second } from '../../kube/kinds/duration.ts';
import type { Descriptor } from '../descriptor.ts';
import { reviewSpec } from './provider-spec.ts';
import { type Action, limits } from './settings.ts';

export const openStack: Descriptor<never, Action> = {
  name: 'OpenStack',
  // Every cloud has its own, which a class's Secret names.
  endpoints: {},
  limits,
  readLagMs: 10 * second,
  checkClass: reviewSpec,
  load: async (services) => new (await import('./driver.ts')).OpenStackDriver(services),
};
