import { hour } from '../../kube/kinds/duration.ts';
import type { Driver, MachineRequest } from '../../providers/driver.ts';
import { Deferred, DriverError } from '../../providers/errors.ts';
import type { Step } from './plan.ts';

/** Stands in for every provider. It knows of no VM, and notes what it is asked to do. */
export function silentCloud(note: (step: Step) => void): Driver {
  const step = (action: Step['action'], { machine }: MachineRequest, details: string[]): void =>
    note({ action, kind: 'VM', namespace: machine.metadata.namespace, name: machine.metadata.name, details });
  const unanswered = (): Deferred =>
    new Deferred('What follows depends on the provider, which a plan does not ask.', hour);
  return {
    traits: async () => ({ idempotentCreate: true, callDeadlineMs: 1000, readLagMs: 0 }),
    async create(request) {
      step('create', request, ['unless the provider already has one for this machine']);
      throw unanswered();
    },
    async delete(request) {
      step('delete', request, [request.machine.spec?.providerID ?? 'if the provider has one for this machine']);
      return {};
    },
    initialize: () => Promise.reject(unanswered()),
    status: () => Promise.reject(new DriverError('NotFound', 'a plan does not ask the provider')),
    list: async () => [],
    volumeIds: async () => [],
  };
}
