/** A plan goes ahead in any state, which the workers do not. So it says which namespaces they would leave alone. */
import type { Services } from '../../functions/runtime/services.ts';
import { consentOf } from '../../kube/rules/consent.ts';
import { readConsents } from '../inspect/consents.ts';
import type { Plan } from './plan.ts';

export async function readStates(
  { connections, settings, clock }: Pick<Services, 'connections' | 'settings' | 'clock'>,
  namespaces: readonly string[],
): Promise<Pick<Plan, 'states' | 'leases'>> {
  const readings = [...(await readConsents(connections.control, { ...settings, namespaces }, { clock }))];
  const { takeOverDelay } = settings;
  return {
    states: readings.map(([namespace, { consent }]) => ({ namespace, ...consent })),
    leases: readings.flatMap(([namespace, { inputs }]) =>
      (inputs?.leases ?? [])
        .filter((lease) => consentOf({ name: namespace, leases: [lease] }, { takeOverDelay }, clock.now()).until)
        .map(({ metadata }) => ({ kind: 'Lease', namespace, name: metadata.name })),
    ),
  };
}
