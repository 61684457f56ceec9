/**
 * The cluster-autoscaler lowers `spec.replicas` and names the machines to go, in one write. Count and names must reach
 * the set in one write too, or the set would choose a machine of its own.
 */

import { modify, modifyAsRead } from '../../kube/client/modify.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { MachineDeployments, Machines } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { verdictOnFailed } from '../../kube/rules/auto-preservation.ts';
import { annotationOf, isControlledBy, setAnnotation } from '../../kube/rules/metadata.ts';
import { pendingReplacementsOf } from '../../kube/rules/pending-replacements.ts';
import { isFailed } from '../../kube/rules/preservation.ts';
import {
  addRemovals,
  appliedRemovalsOf,
  newlyNamed,
  type RemovalDetail,
  removalDetailsOf,
  removalRequestsOf,
  setRemovalRequests,
  setRemovals,
} from '../../kube/rules/removal-requests.ts';
import { isActive, isObserved, sizeOf } from '../../kube/rules/replication.ts';
import { inBatch, readNamed, requeue } from '../machine-set/batch.ts';
import { isCounted } from '../machine-set/plan.ts';
import { readDecidingNodes } from '../machine-set/preserve.ts';
import { priorityOf, removalPriority } from '../machine-set/scale-down-order.ts';
import { failed, waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { listMachines } from './owned-machines.ts';
import { fallFor, planDeliveries, requestRetention, spentAt } from './plan-requests.ts';
import { resize } from './resize.ts';
import { type DeploymentScope, editSet } from './scope.ts';

type Named = ReadonlyMap<string, Machine>;

export async function honourRemovalRequests(scope: DeploymentScope): Promise<void> {
  const { pass, deployment } = scope;
  if (annotationOf(deployment, Annotation.triggerDeletion) !== undefined) {
    const names = removalRequestsOf(deployment).map(({ machine }) => machine);
    const named = await readNamed(pass.cluster.control, Machines, names, deployment.metadata.namespace);
    await pruneRequests(scope, named, await findLate(scope, named));
    await deliver(scope, named);
    await markNamed(scope, named);
    reportPending(scope, named);
  }
  await forgetSpent(scope);
}

/**
 * The new requests that the autoscaler would not have made with a fresh cache: the machine has been replaced already,
 * or is preserved. They are undone only if they explain the whole fall in replicas, so nobody else has scaled.
 */
async function findLate(scope: DeploymentScope, named: Named): Promise<string[]> {
  const { pass, deployment, sets } = scope;
  const fresh = newlyNamed(deployment, sets);
  if (fresh.length === 0 || fallFor(sets.findLast(isActive), sizeOf(deployment)) !== fresh.length) return [];

  const live = fresh.flatMap((name) => named.get(name) ?? []).filter(isCounted);
  const others = live.length < fresh.length ? (await listMachines(scope)).filter(isCounted) : [];
  const retired = sets
    .flatMap((set) => [...removalDetailsOf(set)])
    .filter(([, { cause }]) => cause === 'max-age' || cause === 'surge');
  const replaced = [
    ...others.map((each) => annotationOf(each, OwnAnnotation.replaces)),
    ...retired.map(([name]) => name),
  ];

  // A replacement that has gone too leaves no trace. But with every slot filled, the request could only cost a bystander.
  const isFull = others.length >= sizeOf(deployment) + fresh.length;
  const wasOurs = (name: string): boolean => sets.some(({ metadata }) => name.startsWith(`${metadata.name}-`));
  const hasSlot = (name: string): boolean =>
    sets.flatMap(pendingReplacementsOf).some(({ machine }) => machine === name);
  if (isFull) replaced.push(...fresh.filter((name) => !named.has(name) && wasOurs(name) && !hasSlot(name)));

  const failing = live.filter((machine) => isFailed(machine) && isOwn(scope, machine));
  const nodes = await readDecidingNodes(pass, failing);
  const spared = failing
    .filter((machine) => verdictOnFailed(machine, nodes.get(machine.metadata.name), pass.clock.now()) !== 'delete')
    .map(({ metadata }) => metadata.name);
  return fresh.filter((name) => replaced.includes(name) || spared.includes(name));
}

function isOwn({ sets }: DeploymentScope, machine: Machine): boolean {
  return sets.some((set) => isControlledBy(machine, set));
}

/** Drops the entries that are malformed, foreign, late or spent, and gives a replica back for each late one. */
async function pruneRequests(scope: DeploymentScope, named: Named, late: readonly string[]): Promise<void> {
  const { pass, deployment, sets } = scope;
  const undelivered = new Set(sets.length > 0 ? newlyNamed(deployment, sets) : []);
  const kept = removalRequestsOf(deployment).filter((request) => {
    const machine = named.get(request.machine);
    if (late.includes(request.machine) || (machine && !isOwn(scope, machine))) return false;
    return (
      undelivered.has(request.machine) ||
      (spentAt(request, machine, sets) ?? Number.POSITIVE_INFINITY) > pass.clock.now()
    );
  });
  scope.deployment = await modifyAsRead(pass.cluster.control, MachineDeployments, deployment, (draft) => {
    setRemovalRequests(draft, kept);
    if (draft.spec && late.length > 0) draft.spec.replicas = sizeOf(draft) + late.length;
  });
  if (late.length === 0) return;
  const message = `Restored replicas to ${sizeOf(scope.deployment)}: the autoscaler asked to remove ${late.join(', ')}, already replaced or preserved`;
  await pass.events.inform(deployment, 'StaleScaleDownReverted', message);
}

async function deliver(scope: DeploymentScope, named: Named): Promise<void> {
  const { deployment, sets } = scope;
  const scaledAt = annotationOf(deployment, Annotation.lastScaledByAutoscaler);
  for (const { set, size, names } of planDeliveries(newlyNamed(deployment, sets), named, sets, deployment)) {
    await resize(scope, set.metadata.name, size, (draft) => {
      addRemovals(draft, names, { cause: 'autoscaler', at: Math.ceil(scope.pass.clock.now() / second) * second });
      if (scaledAt) setAnnotation(draft, Annotation.lastScaledByAutoscaler, scaledAt);
    });
  }
}

/** We do not need these marks, but upstream does if the namespace is handed back before the machine is gone. */
async function markNamed({ pass, deployment, concerns }: DeploymentScope, named: Named): Promise<void> {
  const unmarked = removalRequestsOf(deployment).flatMap(({ machine: name, time }) => {
    const machine = named.get(name);
    if (!machine || (priorityOf(machine) === removalPriority && annotationOf(machine, Annotation.markedForDeletion)))
      return [];
    return [{ machine, time: formatTime(time ?? pass.clock.now()) }];
  });
  const { left, errors } = await inBatch(pass, unmarked, ({ machine, time }) =>
    modify(pass.cluster.control, Machines, machine, (draft) => {
      setAnnotation(draft, Annotation.priority, String(removalPriority));
      if (!annotationOf(draft, Annotation.markedForDeletion)) setAnnotation(draft, Annotation.markedForDeletion, time);
    }),
  );
  const which = 'the machines that the autoscaler named';
  if (errors[0]) concerns.push(failed('marking', `Cannot mark ${which}: ${errors[0].message}`, retryDelay.short));
  else if (left > 0) concerns.push(requeue(pass, 'marking', `Marking ${which}; the next pass goes on.`));
}

function reportPending({ pass, deployment, sets, concerns }: DeploymentScope, named: Named): void {
  const now = pass.clock.now();
  const requests = removalRequestsOf(deployment);
  if (requests.length === 0) return;
  const times = requests.map((request) => spentAt(request, named.get(request.machine), sets) ?? now + requestRetention);
  const message =
    "The autoscaler's request to remove machines has been passed to their sets. " +
    'Each name is kept for up to two minutes after the deletion began, so that it is not asked for twice.';
  concerns.push(waiting('autoscaler-request', message, Math.min(...times)));
}

/**
 * A name leaves the set after it has left the deployment, or it would count as new; and not before the set has acted.
 * One of our own stays as long as the autoscaler's would, which also outlasts a deletion that has to be tried again.
 */
async function forgetSpent(scope: DeploymentScope): Promise<void> {
  const now = scope.pass.clock.now();
  const requested = removalRequestsOf(scope.deployment).map(({ machine }) => machine);
  const keptUntil = ({ cause, at }: RemovalDetail): number => (cause === 'autoscaler' ? 0 : at + requestRetention);
  for (const set of scope.sets.filter((each) => appliedRemovalsOf(each).length > 0 && isObserved(each))) {
    await editSet(scope, set.metadata.name, (draft) => {
      const needed = new Set([...requested, ...pendingReplacementsOf(draft).map(({ machine }) => machine)]);
      const kept = [...removalDetailsOf(draft)].filter(([name, detail]) => needed.has(name) || keptUntil(detail) > now);
      setRemovals(draft, kept);
    });
    const next = Math.min(...[...removalDetailsOf(set).values()].map(keptUntil).filter((until) => until > now));
    scope.tidyAt = Math.min(scope.tidyAt, next);
  }
}
