/** A plan goes ahead in any state, which the workers do not. So it says which namespaces they would leave alone. */
import pMap from 'p-map';
import type { Services } from '../../functions/runtime/services.ts';
import { readConsentInputs } from '../../kube/client/consent-inputs.ts';
import { consentOf, unknownConsent } from '../../kube/rules/consent.ts';
import type { Plan } from './plan.ts';

type Needs = Pick<Services, 'connections' | 'settings' | 'clock'>;
type States = Pick<Plan, 'states' | 'leases'>;

export async function readStates({ connections, settings, clock }: Needs, namespaces: string[]): Promise<States> {
  const read = async (namespace: string): Promise<States> => {
    try {
      const inputs = await readConsentInputs(connections.control, namespace, settings);
      const fresh = inputs.leases.filter((lease) => {
        const alone = { name: namespace, namespace: undefined, deployment: undefined, hasExtension: false };
        return consentOf({ ...alone, leases: [lease] }, { takeOverDelay: settings.takeOverDelay }, clock.now()).until;
      });
      return {
        states: [{ namespace, ...consentOf(inputs, settings, clock.now()) }],
        leases: fresh.map(({ metadata }) => ({ kind: 'Lease', namespace, name: metadata.name })),
      };
    } catch (error) {
      return { states: [{ namespace, ...unknownConsent(namespace, error) }], leases: [] };
    }
  };
  const all = await pMap(namespaces, read, { concurrency: 8 });
  return { states: all.flatMap(({ states }) => states), leases: all.flatMap(({ leases }) => leases) };
}
