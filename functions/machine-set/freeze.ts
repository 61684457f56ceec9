/** The overshoot freeze: a set with far more machines than it should have stops creating until they are gone. */
import { modifyAsRead } from '../../kube/client/modify.ts';
import type { Condition } from '../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets } from '../../kube/kinds/resources.ts';
import { Annotation, Label } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, controllerOf, labelOf, setAnnotation, setLabel } from '../../kube/rules/metadata.ts';
import { integerAnnotation, isActive, sizeOf, statedSurge } from '../../kube/rules/replication.ts';
import { waiting } from '../runtime/outcome.ts';
import type { Settings } from '../runtime/settings.ts';
import { conditionOfSet, withCondition, withoutBlanks, withoutCondition } from './conditions.ts';
import { deploymentOf } from './deployment-of.ts';
import { machinesOf, type SetScope } from './scope.ts';
import { fullyLabeled } from './status.ts';

export function isFrozen(set: MachineSet): boolean {
  return labelOf(set, Label.freeze) === 'True' || conditionOfSet(set, 'Frozen') !== undefined;
}

function freezeLimits(
  set: MachineSet,
  deployment: MachineDeployment | undefined,
  { safetyUp, safetyDown }: Pick<Settings, 'safetyUp' | 'safetyDown'>,
): { upper: number; lower: number } {
  const upper = safetyUp + (deployment ? sizeOf(deployment) + statedSurge(deployment) : 2 * sizeOf(set));
  return { upper, lower: upper - safetyDown };
}

/** While a set has a size, its deployment keeps it told of the replicas and the surge. */
function lowestLimit(set: MachineSet): number {
  const isTold = isActive(set) && controllerOf(set) !== undefined;
  return Math.max(sizeOf(set), (isTold && integerAnnotation(set, Annotation.maxReplicas)) || 0);
}

export async function judgeOvershoot(scope: SetScope): Promise<void> {
  const { pass, set } = scope;
  const { name } = set.metadata;
  const population = fullyLabeled(set, machinesOf(scope)).length;
  const unfreezeAsked = annotationOf(set, Annotation.unfreeze) !== undefined;
  if (unfreezeAsked) await thaw(scope);
  // No limit is lower than this, so a set near its size needs neither its deployment nor a timer.
  if (population < lowestLimit(set) + pass.settings.safetyUp && !isFrozen(scope.set)) return;

  const { upper, lower } = freezeLimits(set, await deploymentOf(pass, set), pass.settings);
  if (population >= upper && !unfreezeAsked) {
    const message = `The number of machines backing MachineSet: ${name} is ${population} >= ${upper} which is the Max-ScaleUp-Limit`;
    await freeze(scope, { type: 'Frozen', status: 'True', reason: 'OverShootingReplicaCount', message });
  } else if (population <= lower) await thaw(scope);

  const wakeAt = pass.clock.now() + pass.settings.machineSafetyOvershootingPeriod;
  if (isFrozen(scope.set)) {
    const message = `The set is frozen because it has too many machines. It creates none until at most ${lower} are left.`;
    scope.concerns.push(waiting('frozen', message, wakeAt));
  } else if (population >= sizeOf(set) + pass.settings.safetyUp) {
    const message = `The set has more machines than the ${sizeOf(set)} it wants, counting those being deleted. At ${upper} it freezes.`;
    scope.concerns.push(waiting('overshoot-check', message, wakeAt));
  }
}

/** The condition goes first, so that the deployment never sees the label without its reason. */
async function freeze(scope: SetScope, condition: Condition): Promise<void> {
  const { pass, set } = scope;
  if (!conditionOfSet(set, 'Frozen')) {
    await writeConditions(scope, withCondition(set.status?.machineSetCondition, condition, pass.clock.now()));
  }
  if (labelOf(set, Label.freeze) === 'True') return;
  scope.set = await modifyAsRead(pass.cluster.control, MachineSets, scope.set, (draft) =>
    setLabel(draft, Label.freeze, 'True'),
  );
  const message = `SafetyController: Froze MachineSet ${set.metadata.name} due to replica overshooting`;
  await pass.events.inform(set, 'FrozeMachineSet', message);
}

async function thaw(scope: SetScope): Promise<void> {
  const { pass, set } = scope;
  if (conditionOfSet(set, 'Frozen')) {
    await writeConditions(scope, withoutCondition(set.status?.machineSetCondition, 'Frozen'));
  }
  scope.set = await modifyAsRead(pass.cluster.control, MachineSets, scope.set, (draft) => {
    if (labelOf(draft, Label.freeze) === 'True') setLabel(draft, Label.freeze, undefined);
    setAnnotation(draft, Annotation.unfreeze, undefined);
  });
  if (!isFrozen(set)) return;
  await pass.events.inform(set, 'UnfrozeMachineSet', `SafetyController: Unfroze MachineSet ${set.metadata.name}`);
}

async function writeConditions(scope: SetScope, machineSetCondition: Condition[]): Promise<void> {
  const status = withoutBlanks({ ...scope.set.status, machineSetCondition });
  scope.set = await scope.pass.cluster.control.updateStatus(MachineSets, { ...scope.set, status });
}
