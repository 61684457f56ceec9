import { hour } from '../../kube/kinds/duration.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import type { Driver, MachineRequest } from '../../providers/driver.ts';
import { Deferred, DriverError } from '../../providers/errors.ts';
import type { Step } from './plan.ts';

/** Stands in for every provider. It knows only the VMs that Machines record, and notes what it is asked to do. */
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
    // The reconcilers take "not found" for a recorded VM as evidence, which a plan does not have.
    async status({ machine }) {
      const [providerID, nodeName] = [machine.spec?.providerID, nodeNameOf(machine)];
      if (providerID && nodeName) return { providerID, nodeName };
      throw new DriverError('NotFound', 'a plan does not ask the provider');
    },
    list: async () => [],
    volumeIds: async () => [],
  };
}
