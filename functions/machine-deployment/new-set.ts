/** Creating the set for the deployment's template, and keeping it up to date. */

import { isAlreadyExists, KubeError } from '../../kube/client/errors.ts';
import { modifyAsRead } from '../../kube/client/modify.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { Draft } from '../../kube/kinds/meta.ts';
import { MachineDeployments, MachineSets } from '../../kube/kinds/resources.ts';
import { Annotation, Finalizer, Label } from '../../kube/kinds/wire-keys.ts';
import { controllerReference, isControlledBy, labelOf, setAnnotation } from '../../kube/rules/metadata.ts';
import { sizeOf } from '../../kube/rules/replication.ts';
import { selects } from '../../kube/rules/selector.ts';
import { setNameFor, templateHash } from '../../kube/rules/template.ts';
import { asKubeError, requeue } from '../machine-set/batch.ts';
import { isCounted } from '../machine-set/plan.ts';
import { failed } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { listMachines } from './owned-machines.ts';
import { hasBegun, isUnderWay, notePause, setProgressing } from './progress.ts';
import { resize, sizingAnnotations } from './resize.ts';
import { copyableAnnotations, handDown, nextRevision, revisionOf } from './revisions.ts';
import { type DeploymentScope, editSet, newSetOf, oldSetsOf } from './scope.ts';

export async function updateNewSet(scope: DeploymentScope): Promise<void> {
  const newSet = newSetOf(scope);
  if (!newSet) return;
  const { name } = newSet.metadata;
  if (labelOf(newSet, Label.scaleUpDisabled)) await shrinkToMachines(scope, newSet);
  const revision = nextRevision(oldSetsOf(scope));
  await editSet(scope, name, (draft) => handDown(draft, scope.deployment, revision));
  // A return to an earlier template is a new rollout, which owes nothing to how the last one fared.
  if (revisionOf(newSet) < revision && isUnderWay(scope)) {
    setProgressing(scope, 'MachineSetUpdated', `MachineSet "${name}" is progressing.`);
    notePause(scope);
  }
  await recordRevision(scope);
}

/** This was the old set of an in-place update, and once it may grow again it would replace a machine that has moved out. */
async function shrinkToMachines(scope: DeploymentScope, set: MachineSet): Promise<void> {
  const members = (await listMachines(scope)).filter((machine) => isControlledBy(machine, set) && isCounted(machine));
  if (members.length < sizeOf(set)) await resize(scope, set.metadata.name, members.length);
}

async function recordRevision(scope: DeploymentScope): Promise<void> {
  const newSet = newSetOf(scope);
  scope.deployment = await modifyAsRead(scope.pass.cluster.control, MachineDeployments, scope.deployment, (draft) => {
    if (newSet) setAnnotation(draft, Annotation.revision, String(revisionOf(newSet)));
  });
}

/** Says whether the set now exists. If not, the scope says why. */
export async function createNewSet(scope: DeploymentScope, size: number): Promise<boolean> {
  const { pass, deployment } = scope;
  const hash = unusedHash(scope);
  const name = setNameFor(deployment.metadata.name, hash);
  const draft = draftSet(deployment, { name, hash, revision: nextRevision(scope.sets) });
  // The set may be missing because a migration has stopped us and removed it just now.
  await pass.confirm('delete');
  try {
    // Such a set would be released at once and made again under another name, without end.
    if (!selects(deployment.spec?.selector, draft.metadata.labels)) {
      const message = `spec.selector must not depend on the label ${Label.templateHash}`;
      throw new KubeError({ status: 422, reason: 'Invalid', message });
    }
    scope.sets = [...scope.sets, await pass.cluster.control.create(MachineSets, draft)];
  } catch (error) {
    await reportRefusal(scope, name, asKubeError(error));
    return false;
  }
  if (hasBegun(scope) || isUnderWay(scope))
    setProgressing(scope, 'NewMachineSetCreated', `Created new machine set "${name}"`);
  // A create has no precondition. One that lands late, after the template has changed again, must bring no machines.
  await resize(scope, name, size);
  await recordRevision(scope);
  return true;
}

function unusedHash(scope: DeploymentScope): string {
  const { deployment, sets, setNames } = scope;
  for (;;) {
    const hash = templateHash(deployment.spec?.template, scope.collisionCount);
    const nameTaken = setNames.has(setNameFor(deployment.metadata.name, hash));
    if (!nameTaken && sets.every((set) => labelOf(set, Label.templateHash) !== hash)) return hash;
    scope.collisionCount = (scope.collisionCount ?? 0) + 1;
  }
}

function draftSet(
  deployment: MachineDeployment,
  { name, hash, revision }: { name: string; hash: string; revision: number },
): Draft<MachineSet> {
  const { template, selector, minReadySeconds, autoPreserveFailedMachineMax } = deployment.spec ?? {};
  const labels = { ...template?.metadata?.labels, [Label.templateHash]: hash };
  const inherited = Object.entries(copyableAnnotations(deployment)).filter(([, value]) => value);
  return {
    metadata: {
      name,
      namespace: deployment.metadata.namespace,
      labels,
      annotations: {
        ...Object.fromEntries(inherited),
        ...sizingAnnotations(deployment),
        [Annotation.revision]: String(revision),
      },
      finalizers: [Finalizer.manager],
      ownerReferences: [controllerReference(deployment)],
    },
    spec: {
      replicas: 0,
      selector: { ...selector, matchLabels: { ...selector?.matchLabels, [Label.templateHash]: hash } },
      template: { ...template, metadata: { ...template?.metadata, labels } },
      minReadySeconds,
      autoPreserveFailedMachineMax,
    },
  };
}

async function reportRefusal(scope: DeploymentScope, name: string, error: KubeError): Promise<void> {
  const { pass, deployment, concerns } = scope;
  if (isAlreadyExists(error)) {
    concerns.push(
      requeue(pass, 'set-exists', `MachineSet ${name} appeared during the pass, so the sets are read again.`),
    );
    return;
  }
  const message = `Failed to create new machine set "${name}": ${error.message}`;
  concerns.push(failed('create-refused', message, retryDelay.short));
  if (error.causes.some(({ reason }) => reason === 'NamespaceTerminating')) return;
  setProgressing(scope, 'MachineSetCreateError', message);
  await pass.events.warn(deployment, 'MachineSetCreateError', message);
}
