/**
 * An adopted set may lack the hash label that keeps sibling sets' machines apart. It gets one in three steps, each of
 * which can be told from the objects: the template, then the machines, and only then the selector.
 */
import { modify } from '../../kube/client/modify.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { Machines } from '../../kube/kinds/resources.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { isControlledBy, isDeleting, labelOf, setLabel } from '../../kube/rules/metadata.ts';
import { isObserved } from '../../kube/rules/replication.ts';
import { selects } from '../../kube/rules/selector.ts';
import { templateHash } from '../../kube/rules/template.ts';
import { problemsOf } from '../../kube/rules/validation.ts';
import { inBatch, requeue } from '../machine-set/batch.ts';
import { failed } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { listMachines } from './owned-machines.ts';
import { type DeploymentScope, editSet } from './scope.ts';

export async function addHashLabels(scope: DeploymentScope): Promise<void> {
  for (const set of scope.sets) {
    if (set.spec?.selector?.matchLabels?.[Label.templateHash] || isDeleting(set) || problemsOf(set).length > 0)
      continue;
    const hash = set.spec?.template?.metadata?.labels?.[Label.templateHash];
    if (!hash) await labelTemplate(scope, set);
    // Until the set has seen its new template, it may still create a machine without the label.
    else if (isObserved(set) && (await labelMachines(scope, set, hash))) await labelSelector(scope, set, hash);
  }
}

function labelTemplate(scope: DeploymentScope, set: MachineSet): Promise<void> {
  const template = set.spec?.template;
  const labels = { ...template?.metadata?.labels, [Label.templateHash]: templateHash(template, scope.collisionCount) };
  return editSet(scope, set.metadata.name, (draft) => {
    if (!selects(draft.spec?.selector, labels)) return;
    draft.spec = { ...draft.spec, template: { ...template, metadata: { ...template?.metadata, labels } } };
  });
}

/** Failed and terminating machines get it too, or the new selector would release them. Says whether all have it. */
async function labelMachines(scope: DeploymentScope, set: MachineSet, hash: string): Promise<boolean> {
  const { pass, concerns } = scope;
  const unlabelled = (await listMachines(scope)).filter(
    (machine) => isControlledBy(machine, set) && labelOf(machine, Label.templateHash) !== hash,
  );
  const { left, errors } = await inBatch(pass, unlabelled, (machine) =>
    modify(pass.cluster.control, Machines, machine, (draft) => setLabel(draft, Label.templateHash, hash)),
  );
  const which = `the machines of the adopted MachineSet ${set.metadata.name}`;
  if (errors[0]) concerns.push(failed('labelling', `Cannot label ${which}: ${errors[0].message}`, retryDelay.short));
  else if (left > 0) concerns.push(requeue(pass, 'labelling', `Labelling ${which}; the next pass goes on.`));
  return left + errors.length === 0;
}

function labelSelector(scope: DeploymentScope, set: MachineSet, hash: string): Promise<void> {
  const selector = set.spec?.selector;
  const matchLabels = { ...selector?.matchLabels, [Label.templateHash]: hash };
  return editSet(scope, set.metadata.name, (draft) => {
    setLabel(draft, Label.templateHash, hash);
    draft.spec = { ...draft.spec, selector: { ...selector, matchLabels } };
  });
}
