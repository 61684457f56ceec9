/** Pushing the template fields that need no new machine to the existing ones. */

import { modify } from '../../kube/client/modify.ts';
import type { Machine, MachineSpec } from '../../kube/kinds/machine.ts';
import { Machines } from '../../kube/kinds/resources.ts';
import { isControlledBy } from '../../kube/rules/metadata.ts';
import { isFailed } from '../../kube/rules/preservation.ts';
import { liveFields, staleFields, updateLiveFields } from '../../kube/rules/template.ts';
import { allInBatch, requeue } from './batch.ts';
import { hasStaleHooks, updateHooks } from './hooks.ts';
import { isCounted } from './plan.ts';
import { machinesOf, recordMachine, type SetScope } from './scope.ts';

export async function propagateTemplate(scope: SetScope): Promise<void> {
  const { pass, set } = scope;
  const wanted: MachineSpec = set.spec?.template?.spec ?? {};
  const fieldsFor = (machine: Machine): typeof liveFields =>
    isCounted(machine) && !isFailed(machine) ? liveFields : [];
  const stale = machinesOf(scope).filter(
    (machine) =>
      hasStaleHooks(machine, set) ||
      machine.spec?.class?.kind !== wanted.class?.kind ||
      staleFields(machine.spec, wanted, fieldsFor(machine)).length > 0,
  );

  const left = await allInBatch(pass, stale, async (machine) => {
    const after = await modify(pass.cluster.control, Machines, machine, (draft) => {
      if (!isControlledBy(draft, set)) return;
      draft.spec = updateLiveFields(draft.spec, wanted, fieldsFor(draft));
      updateHooks(draft, set);
    });
    recordMachine(scope, machine, after);
  });
  if (left > 0)
    scope.concerns.push(requeue(pass, 'updating-machines', 'A change of the template is reaching the machines.'));
}
