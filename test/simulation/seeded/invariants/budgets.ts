import { minute, second } from '../../../../kube/kinds/duration.ts';
import type { MachineDeployment } from '../../../../kube/kinds/machine-deployment.ts';
import type { MachineDisruptionBudget as Budget, Grant } from '../../../../kube/kinds/machine-disruption-budget.ts';
import { MachineDeployments, MachineDisruptionBudgets, Machines } from '../../../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../../../kube/kinds/wire-keys.ts';
import type { Request } from '../../world/wire.ts';
import {
  expiryOf,
  type Fleet,
  isAvailable,
  isLive,
  machinesOf,
  nameOf,
  ownerIn,
  phaseOf,
  sizeOf,
  sum,
  versionIn,
} from '../fleet.ts';
import { beginsDeletion, type Judge } from '../judge.ts';
import { clockSlack } from './consent.ts';
import { hasOwnReason } from './sets.ts';

/**
 * A disruption begins with a grant, so windows, counts and turns are judged when one is written. That machines go only
 * by grant, and what is then missing, is judged on the machines themselves.
 */
export function judgeBudgets(judge: Judge): void {
  const { world, namespace } = judge;
  const granted = new Set<string>();
  const lastTurn = new Map<string, { deployment: string; at: number }>();
  /** Since when nothing but planned disruption has taken a machine or changed a size. */
  let upsetAt = 0;
  let shrunkAt = -1;

  judge.onWrite(MachineDisruptionBudgets, ({ before, after: budget }, request) => {
    if (!before || !budget) return;
    const isOld = (grant: Grant): boolean => (before.status?.grants ?? []).some((old) => idOf(old) === idOf(grant));
    const grants = budget.status?.grants ?? [];
    const fresh = grants.filter((grant) => !isOld(grant));
    for (const grant of fresh) granted.add(`${nameOf(budget)} ${idOf(grant)}`);
    if (!fresh[0]) return;
    judge.witnessed.push('a disruption is granted');
    judgeWindow(judge, budget, request);
    // A Recreate's grant stands for the whole deployment, so its own shortfall does not count beside it.
    const whole = fresh.find(({ machine }) => !machine)?.deployment;
    const others = (fleet: Fleet): Fleet => ({
      ...fleet,
      deployments: fleet.deployments.filter((each) => nameOf(each) !== whole),
    });
    const isOver = (fleet: Fleet): boolean =>
      disrupted(others(fleet), budget, grants.filter(isOld)) + fresh.length > limitOf(fleet, budget);
    if ([...judge.since(judge.calmAt), judge.now].every(isOver)) {
      judge.object('a budget is kept', `${nameOf(budget)} had no room for ${fresh.map(idOf)}`);
    }
    const previous = lastTurn.get(nameOf(budget));
    if (
      previous &&
      previous.deployment !== fresh[0].deployment &&
      !hasWindows(judge, previous.deployment) &&
      isStillRolling(judge, previous)
    ) {
      judge.object(
        'zones roll one after another',
        `${fresh[0].deployment} began before ${previous.deployment} was done`,
      );
    }
    lastTurn.set(nameOf(budget), { deployment: fresh[0].deployment, at: request.passBeganAt });
  });

  judge.onChange(MachineDeployments, ({ before, after }) => {
    if (sizeOf(after) !== sizeOf(before)) upsetAt = world.now();
    if (sizeOf(after) < sizeOf(before)) shrunkAt = world.now();
  });

  judge.onChange(Machines, (change, request) => {
    const { before, object: machine } = change;
    const deployment = ownerIn(judge.now.deployments, ownerIn(judge.now.sets, machine));
    if (!deployment || !before || !isAvailable(before) || isAvailable(machine)) return;
    const isPlanned =
      request &&
      (beginsDeletion(change) ? !hasOwnReason(judge, before, request) : phaseOf(machine) === 'InPlaceUpdating');
    if (!isPlanned) upsetAt = world.now();
    const wasAvailable =
      request && judge.since(judge.calmAt).every((fleet) => isAvailable(versionIn(fleet.machines, before) ?? before));
    if (!isPlanned || shrunkAt >= judge.calmAt || !wasAvailable || judge.hadStrayWrite) return;
    // Giving back the maximum age's surge is scaling, as long as the youngest goes and the replicas still serve.
    const others = machinesOf(judge.now, deployment).filter(isAvailable);
    const details = ownerIn(judge.now.sets, machine)?.metadata.annotations?.[OwnAnnotation.removalDetails] ?? '';
    const isYoungest = others.every(({ metadata }) => metadata.creationTimestamp <= machine.metadata.creationTimestamp);
    const isSurge = new RegExp(`${nameOf(machine)}~[^,]*~surge`).test(details);
    if (isSurge && isYoungest && others.length >= sizeOf(deployment)) return;
    for (const budget of world.control.view(MachineDisruptionBudgets)) {
      if (budget.metadata.namespace !== namespace || !governs(budget, deployment)) continue;
      const isGranted = [nameOf(machine), ''].some((name) =>
        granted.has(`${nameOf(budget)} ${nameOf(deployment)}/${name}`),
      );
      if (!isGranted)
        judge.object('planned disruption needs a grant', `${nameOf(machine)} went without one from ${nameOf(budget)}`);
      const wasWhole = judge.since(upsetAt).some((fleet) => fleet.at > upsetAt && missing(fleet, budget) === 0);
      if (
        wasWhole &&
        upsetAt < judge.calmAt &&
        budget.metadata.generation === 1 &&
        missing(judge.now, budget) > limitOf(judge.now, budget)
      ) {
        judge.object('a budget is kept', `${missing(judge.now, budget)} machines are missing under ${nameOf(budget)}`);
      }
    }
  });
}

const idOf = ({ deployment, machine = '' }: Grant): string => `${deployment}/${machine}`;

function governs({ spec }: Budget, deployment: MachineDeployment): boolean {
  return spec.selector.matchExpressions?.[0]?.values?.includes(nameOf(deployment)) ?? false;
}

function limitOf({ deployments }: Fleet, budget: Budget): number {
  const { maxDisrupted } = budget.spec;
  const replicas = sum(deployments.filter((each) => governs(budget, each)).map(sizeOf));
  return typeof maxDisrupted === 'number'
    ? maxDisrupted
    : Math.ceil((Number.parseInt(maxDisrupted, 10) * replicas) / 100);
}

function shortfallOf(fleet: Fleet, deployment: MachineDeployment): number {
  const serving = machinesOf(fleet, deployment).filter((each) => isAvailable(each) || (isLive(each) && expiryOf(each)));
  return Math.max(0, sizeOf(deployment) - serving.length);
}

/** A Recreate takes all its machines on one grant. */
function missing(fleet: Fleet, budget: Budget): number {
  const count = (each: MachineDeployment): number =>
    Math.min(shortfallOf(fleet, each), each.spec?.strategy?.type === 'Recreate' ? 1 : Infinity);
  return sum(fleet.deployments.filter((each) => governs(budget, each)).map(count));
}

function disrupted(fleet: Fleet, budget: Budget, grants: readonly Grant[]): number {
  const inService = grants.filter(({ machine }) =>
    fleet.machines.some((each) => nameOf(each) === machine && isAvailable(each)),
  );
  return inService.length + missing(fleet, budget);
}

/** A deployment gives up all its turns when a window of any of its budgets is shut. */
function hasWindows({ world, now }: Judge, name: string): boolean {
  const deployment = now.deployments.find((each) => nameOf(each) === name) as MachineDeployment;
  return world.control.view(MachineDisruptionBudgets).some((each) => each.spec.windows && governs(each, deployment));
}

/** The schedules here are all "every so many minutes", so no cron library is needed to know them. */
function judgeWindow(judge: Judge, budget: Budget, { passBeganAt }: Request): void {
  const [window] = budget.spec.windows ?? [];
  if (!window) return;
  const period = Number.parseInt(window.schedule.slice(2), 10) * minute;
  const lastOpening = Math.floor((judge.world.now() + clockSlack) / period) * period;
  if (passBeganAt - clockSlack > lastOpening + Number.parseInt(window.duration, 10) * second) {
    judge.object('nothing begins outside a window', `${nameOf(budget)} gave a grant`);
  }
}

/** Whether it has had machines of an older template ever since, and was never paused or changed. */
function isStillRolling(judge: Judge, { deployment: name, at }: { deployment: string; at: number }): boolean {
  const classes = new Set<string | undefined>();
  return [...judge.since(at), judge.now].every((fleet) => {
    const deployment = fleet.deployments.find((each) => nameOf(each) === name) as MachineDeployment;
    const wanted = deployment.spec?.template.spec?.class?.name;
    const hasOld = machinesOf(fleet, deployment).some(
      (each) => isAvailable(each) && ownerIn(fleet.sets, each)?.spec?.template?.spec?.class?.name !== wanted,
    );
    return classes.add(wanted).size === 1 && hasOld && !deployment.spec?.paused && sizeOf(deployment) > 0;
  });
}
