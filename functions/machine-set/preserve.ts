/** A set's part in preservation: which failed machines it keeps, within its limit. */

import { modifyAsRead } from '../../kube/client/modify.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import {
  dependsOnNode,
  markAutoPreserved,
  type ObservedNode,
  planAutoPreservation,
  unmarkAutoPreserved,
  verdictOnFailed,
} from '../../kube/rules/auto-preservation.ts';
import { hadJoined, nodeNameOf } from '../../kube/rules/machine-state.ts';
import { pendingReplacementsOf } from '../../kube/rules/pending-replacements.ts';
import { expiryOf, isExpired, isFailed } from '../../kube/rules/preservation.ts';
import { budgetOf, integerAnnotation, sizeOf } from '../../kube/rules/replication.ts';
import { hasOutdatedMachines } from '../../kube/rules/rollout-status.ts';
import { sameRevision } from '../../kube/rules/template.ts';
import { belongsToAnotherVm } from '../machine/node/own-node.ts';
import { failed, waiting } from '../runtime/outcome.ts';
import type { Pass } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';
import { asKubeError, readNamed } from './batch.ts';
import { deploymentOf } from './deployment-of.ts';
import { dueIn, isAvailable, isCounted } from './plan.ts';
import { machinesOf, recordMachine, type SetScope } from './scope.ts';

export async function preserveFailed(scope: SetScope): Promise<void> {
  const { pass, set } = scope;
  scope.nodes = await readDecidingNodes(pass, machinesOf(scope));
  const now = pass.clock.now();
  const limit = set.spec?.autoPreserveFailedMachineMax ?? 0;
  const neverJoinedLimit = limit > 0 ? await spareRolloutSlots(scope) : undefined;
  const isDue = dueIn(set);
  const vacated = new Set(pendingReplacementsOf(set).map(({ machine }) => machine));
  const { release, preserve } = planAutoPreservation({
    machines: machinesOf(scope),
    limit,
    neverJoinedLimit,
    now,
    nodeOf: (machine) => scope.nodes.get(machine.metadata.name),
    isLeaving: (machine) => isDue(machine) || vacated.has(machine.metadata.name),
  });

  const name = `MachineSet ${set.metadata.name}`;
  for (const machine of release) {
    recordMachine(scope, machine, await modifyAsRead(pass.cluster.control, Machines, machine, unmarkAutoPreserved));
    if (isExpired(machine, now)) continue;
    const isInTheWay = neverJoinedLimit !== undefined && !hadJoined(machine);
    const why = isInTheWay
      ? 'needs its slot to go on replacing machines'
      : `now keeps at most ${limit} failed machines`;
    await pass.remember(machine, `No longer preserved: ${name} ${why}.`);
  }
  for (const machine of preserve) {
    recordMachine(scope, machine, await modifyAsRead(pass.cluster.control, Machines, machine, markAutoPreserved));
    await pass.remember(machine, `Preserved by ${name}, which keeps up to ${limit} failed machines.`);
  }
}

/**
 * How many machines that never joined can be kept while the set is taking over from older machines. One slot must stay
 * free for the next attempt, or nothing would move until the preservation ends. Undefined if there is no such limit.
 */
async function spareRolloutSlots(scope: SetScope): Promise<number | undefined> {
  const { pass, set } = scope;
  const live = machinesOf(scope).filter(isCounted);
  if (!live.some((machine) => isFailed(machine) && !hadJoined(machine))) return undefined;
  const deployment = await deploymentOf(pass, set);
  if (!deployment || !sameRevision(set.spec?.template, deployment.spec?.template)) return undefined;

  // A fall in replicas that has not reached the set may yet be undone, and leaves it no surge to make room for.
  const sizedFor = Math.max(sizeOf(deployment), integerAnnotation(set, Annotation.desiredReplicas) ?? 0);
  const { replicas, surge, minAvailable } = budgetOf({
    ...deployment,
    spec: deployment.spec && { ...deployment.spec, replicas: sizedFor },
  });
  const unavailable = replicas - minAvailable;
  if (!hasOutdatedMachines(deployment)) return sizeOf(set) > replicas ? sizeOf(set) - replicas - 1 : undefined;
  // The set grows no further than the replicas, so towards the end it has fewer slots than the surge.
  const lacking = replicas - live.filter(isAvailable).length;
  return Math.max(0, Math.min(surge || unavailable, lacking + unavailable) - 1);
}

/** By machine name, the Nodes on whose annotation a failed machine's fate hangs. */
export async function readDecidingNodes(pass: Pass, machines: readonly Machine[]): Promise<Map<string, ObservedNode>> {
  const nodeName = (machine: Machine): string => nodeNameOf(machine) ?? '';
  const undecided = machines.filter((machine) => dependsOnNode(machine) && nodeName(machine));
  if (!pass.cluster.target || undecided.length === 0) return new Map();

  const found = await readNamed(pass.cluster.target, Nodes, undecided.map(nodeName)).catch((error: unknown) => {
    pass.log.warn({ cause: asKubeError(error).message }, 'cannot read the Nodes of failed machines');
  });
  const nodes = new Map<string, ObservedNode>();
  for (const machine of undecided) {
    const node = found?.get(nodeName(machine));
    // The machine's own pass ignores another VM's Node, so a preservation that it asks for would never start.
    const own = node && (await belongsToAnotherVm(pass, node, machine)) ? undefined : node;
    nodes.set(machine.metadata.name, found ? own : 'unreadable');
  }
  return nodes;
}

/** Says why each failed machine is still there, and when the set will look at it again. */
export function reportSpared(scope: SetScope): void {
  const now = scope.pass.clock.now();
  for (const machine of machinesOf(scope).filter((each) => isCounted(each) && isFailed(each))) {
    const { name } = machine.metadata;
    const verdict = verdictOnFailed(machine, scope.nodes.get(name), now);
    if (verdict === 'preserved') {
      const expiry = expiryOf(machine) ?? now;
      const message = `Failed machine ${name} is preserved and holds its slot until ${formatTime(expiry)}; then it is replaced.`;
      scope.concerns.push(waiting('failed-machine-preserved', message, expiry, expiry));
    } else if (verdict === 'starting') {
      const message = `Failed machine ${name} is about to be preserved, so it is not replaced.`;
      scope.concerns.push(waiting('preservation-starting', message, now + retryDelay.short));
    } else if (verdict === 'unsure') {
      const message = `The Node of failed machine ${name} cannot be read and may ask for preservation, so the machine stays until it can.`;
      scope.concerns.push(failed('node-unreadable', message, retryDelay.short));
    }
  }
}
