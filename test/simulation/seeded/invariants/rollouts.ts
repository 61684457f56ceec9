import type { Machine } from '../../../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../../../kube/kinds/machine-deployment.ts';
import { MachineDeployments, Machines } from '../../../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../../../kube/kinds/wire-keys.ts';
import { controllerOf } from '../../../../kube/rules/metadata.ts';
import {
  budgetOf,
  childrenIn,
  expiryOf,
  isAvailable,
  isLive,
  machinesOf,
  nameOf,
  ownerIn,
  phaseOf,
  sizeOf,
  versionIn,
} from '../fleet.ts';
import { beginsDeletion, type Judge } from '../judge.ts';
import { hasOwnReason } from './sets.ts';

/** Rollouts keep to their budgets, counted in machines and not in what statuses say of them. */
export function judgeRollouts(judge: Judge): void {
  /** When machines became unavailable for reasons of their own. */
  const losses: number[] = [];
  let isUndisturbed = true;
  /** A deployment cannot allow for Machines that a restore has yet to bring back. */
  let restoredAt = -1;

  judge.onChange(Machines, (change, request) => {
    const { before, object: machine } = change;
    if (!before && !request) restoredAt = judge.world.now();
    const deployment = ownerIn(judge.now.deployments, ownerIn(judge.now.sets, machine));
    if (!deployment) return;
    if (!before) return restoredAt < judge.calmAt && judgeSurge(judge, deployment, machine, isUndisturbed);
    const isChosen =
      request &&
      (beginsDeletion(change) ? !hasOwnReason(judge, before, request) : phaseOf(machine) === 'InPlaceUpdating');
    // An in-place update fills a gap at once, without waiting for a machine that has aged out to go.
    const details = ownerIn(judge.now.sets, machine)?.metadata.annotations?.[OwnAnnotation.removalDetails] ?? '';
    const leavesGap = deployment.spec?.strategy?.type === 'InPlaceUpdate' && details.includes('~max-age');
    if (beginsDeletion(change) && (!isChosen || leavesGap)) isUndisturbed = false;
    if (!isAvailable(before) || isAvailable(machine)) return;
    if (isChosen) judgeAvailability(judge, deployment, machine, losses.filter((at) => at >= judge.calmAt).length);
    else losses.push(judge.world.now());
  });

  judge.onChange(MachineDeployments, ({ before, after }, request) => {
    if (!before || !after || sizeOf(after) === sizeOf(before)) return;
    isUndisturbed = false;
    if (request && sizeOf(after) < sizeOf(before)) judge.object('only users scale down', `${nameOf(after)} was shrunk`);
  });
}

function versionsSinceCalm(judge: Judge, deployment: MachineDeployment): MachineDeployment[] {
  return judge.since(judge.calmAt).flatMap((fleet) => versionIn(fleet.deployments, deployment) ?? []);
}

/** A replacement does not wait for the machine that it replaces, so those that are going count only in a calm rollout. */
function judgeSurge(judge: Judge, deployment: MachineDeployment, created: Machine, countsAll: boolean): void {
  const machines = machinesOf(judge.now, deployment);
  const isOfOtherSet = (machine: Machine): boolean => controllerOf(machine)?.uid !== controllerOf(created)?.uid;
  const count = machines.filter((machine) => isLive(machine) || (countsAll && isOfOtherSet(machine))).length;
  const most = Math.max(...versionsSinceCalm(judge, deployment).map((each) => budgetOf(each).most));
  if (count > most && !judge.hadStrayWrite) {
    judge.object('a rollout keeps to its surge', `${nameOf(deployment)} has ${count} machines, and may have ${most}`);
  }
  const other = machines.find(isOfOtherSet);
  if (other && deployment.spec?.strategy?.type === 'Recreate' && !judge.hadStrayWrite) {
    judge.object('Recreate never mixes templates', `${nameOf(created)} was made while ${nameOf(other)} exists`);
  }
}

function judgeAvailability(judge: Judge, deployment: MachineDeployment, chosen: Machine, recentLosses: number): void {
  const versions = versionsSinceCalm(judge, deployment);
  const wasScaledDown = versions.some((each, index) => sizeOf(each) < sizeOf(versions[index - 1]));
  if (wasScaledDown && !keepsIdleMachine(judge, deployment, chosen)) return;
  const availableIn = (fleet = judge.now): number => machinesOf(fleet, deployment).filter(isAvailable).length;
  const fewest = Math.min(
    ...versions.map((each) => budgetOf(each).fewest),
    ...judge.since(judge.calmAt).map(availableIn),
  );
  if (availableIn() + recentLosses < fewest && !judge.hadStrayWrite) {
    const detail = `${nameOf(deployment)} is left with ${availableIn()} available machines, and needs ${fewest}`;
    judge.object('a rollout keeps machines available', detail);
  }
}

/** A deployment that shrinks may take an available machine, but not while another set keeps one that does not serve. */
function keepsIdleMachine(judge: Judge, deployment: MachineDeployment, chosen: Machine): boolean {
  const isIdleThroughout = (machine: Machine): boolean =>
    [...judge.since(judge.calmAt), judge.now].every((fleet) => {
      const then = versionIn(fleet.machines, machine);
      const set = ownerIn(fleet.sets, then);
      if (!then || !set || !isLive(then) || !/^(Pending|CrashLoopBackOff|Unknown)$/.test(phaseOf(then))) return false;
      return !expiryOf(then) && childrenIn(fleet.machines, set).filter(isLive).length <= sizeOf(set);
    });
  const others = machinesOf(judge.now, deployment).filter(
    (each) => controllerOf(each)?.uid !== controllerOf(chosen)?.uid,
  );
  return others.some(isIdleThroughout);
}
