import type { Machine } from '../../../../kube/kinds/machine.ts';
import type { MachineSet } from '../../../../kube/kinds/machine-set.ts';
import { Machines } from '../../../../kube/kinds/resources.ts';
import { Annotation, OwnAnnotation } from '../../../../kube/kinds/wire-keys.ts';
import { annotationOf, isDeleting } from '../../../../kube/rules/metadata.ts';
import { leaseMs } from '../../world/pool.ts';
import type { Request } from '../../world/wire.ts';
import * as read from '../fleet.ts';
import { childrenIn, type Fleet, isLive, nameOf, nodeOf, ownerIn, sizeOf, versionIn } from '../fleet.ts';
import { beginsDeletion, type Judge } from '../judge.ts';

/** A set makes a machine only for a free slot, and nobody deletes one without a reason. */
export function judgeSets(judge: Judge): void {
  const spent = new Map<string, number>();

  judge.onWrite(Machines, (change, request) => {
    const machine = change.object;
    const set = ownerIn(judge.now.sets, machine);
    if (!change.before && set) judgeCreation(judge, set, request);
    if (!beginsDeletion(change) || hasOwnReason(judge, change.before as Machine, request)) return;
    if (isNamedOnSet(judge, machine, request)) return;

    const pass = `${request.key}@${request.passBeganAt}`;
    spent.set(pass, (spent.get(pass) ?? 0) + 1);
    const surplus = set ? Math.max(...judge.during(request).map((fleet) => surplusIn(fleet, set))) : 0;
    if (surplus < (spent.get(pass) ?? 0)) {
      judge.object('no machine is deleted without a reason', `${nameOf(machine)} was neither failed nor surplus`);
    }
  });
}

function judgeCreation(judge: Judge, set: MachineSet, request: Request): void {
  const states = judge.during(request);
  // A create that is late collides with its repetition, unless the set has left that name behind meanwhile.
  const counterIn = (fleet: Fleet | undefined): string | undefined =>
    versionIn(fleet?.sets ?? [], set)?.metadata.annotations?.[OwnAnnotation.nameCounter];
  const wasLeftBehind = ({ key, verb, kind, at, sentAt, result }: Request): boolean =>
    key === request.key &&
    verb === 'create' &&
    kind === 'Machine' &&
    result !== 'AlreadyExists' &&
    at >= request.passBeganAt &&
    at - sentAt >= leaseMs &&
    counterIn(judge.since(sentAt)[0]) !== counterIn(judge.now);
  if (judge.world.requests.some(wasLeftBehind)) return;
  const wanted = Math.max(...states.map((fleet) => sizeOf(versionIn(fleet.sets, set))));
  const hasMovedIn = (machine: Machine): boolean =>
    states.some((fleet) => childrenIn([versionIn(fleet.machines, machine) ?? machine], set).length === 0);
  const live = childrenIn(judge.now.machines, set).filter((machine) => isLive(machine) && !hasMovedIn(machine));
  if (live.length > wanted) {
    judge.object('no machine is made without a free slot', `${nameOf(set)} wants ${wanted} and has ${live.length}`);
  }
}

function surplusIn(fleet: Fleet, set: MachineSet): number {
  const then = versionIn(fleet.sets, set);
  if (!then) return 0;
  return childrenIn(fleet.machines, set).filter(isLive).length + read.openReplacements(fleet, then) - sizeOf(then);
}

/** Whether this very machine had to go, and not just one of its set. */
export function hasOwnReason(judge: Judge, machine: Machine, request: Request): boolean {
  if (annotationOf(machine, Annotation.priority) === '1') return true;
  const isReleased = judge
    .during(request)
    .some((fleet) => nodeOf(fleet, machine)?.metadata.annotations?.[Annotation.preserve] === 'false');
  const awaitsExpiry = read.isAutoPreserved(machine) && !read.expiryOf(machine) && !isReleased;
  const isPreserved = read.expiryOf(machine) > judge.world.now() || awaitsExpiry;
  if (read.phaseOf(machine) === 'Failed' && !isPreserved) return true;
  return judge.during(request).some((fleet) => {
    const [set, node] = [ownerIn(fleet.sets, machine), nodeOf(fleet, machine)];
    const isNamed = read.namesIn(ownerIn(fleet.deployments, set), Annotation.triggerDeletion).includes(nameOf(machine));
    return isNamed || (set && isDeleting(set)) || (node && isDeleting(node));
  });
}

/** A deployment may tell its set which machine to give up. Whether it was right to is for the judges of rollouts. */
function isNamedOnSet(judge: Judge, machine: Machine, request: Request): boolean {
  return judge
    .during(request)
    .some(({ sets }) => read.namesIn(ownerIn(sets, machine), OwnAnnotation.appliedRemovals).includes(nameOf(machine)));
}
