/** Empties a Node in short steps that any worker can take. Call `drainNode` on each pass until it is drained or forced. */

import type { Node, Pod } from '../../../kube/kinds/core.ts';
import { Pods } from '../../../kube/kinds/resources.ts';
import { OwnAnnotation, TaintKey } from '../../../kube/kinds/wire-keys.ts';
import { isForceDeleted, nodeNameOf } from '../../../kube/rules/machine-state.ts';
import { annotationOf } from '../../../kube/rules/metadata.ts';
import { conditionOf, setCondition } from '../../../kube/rules/node-conditions.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { waiting } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { maxAge, readOutages } from '../health/outages.ts';
import { judgeVm } from '../health/vm-state.ts';
import { measureDrain } from '../metrics.ts';
import { scanAll } from '../scan-all.ts';
import type { MachineScope } from '../scope.ts';
import { type Blocker, describeBlockers, describeWait, kindOf, kubeFailure } from './blockers.ts';
import { deletePods } from './forced.ts';
import { evictPods } from './normal.ts';
import { cordonTaint, hasComeBack, isDrainable } from './pods.ts';
import { type DrainPolicy, drainPolicyOf, type Occasion } from './policy.ts';

export type DrainResult =
  | { readonly state: 'drained' }
  /** The message says why. A deletion goes on after an error in a forced drain, which is then noted there too. */
  | { readonly state: 'forced'; readonly message: string }
  /** Both go on at `outcome.wakeAt`; `failed` is for the status to show. The message changes only with the facts. */
  | { readonly state: 'waiting' | 'failed'; readonly outcome: Waiting };

/**
 * Cordons the Node (after marking it `Terminating`, for a deletion) and takes the next step for each of its pods.
 * Failures of the API server come back in the result. A blocked, failing or forced drain raises its own Events.
 * Its timeout counts from no earlier than `startsAt`.
 */
export async function drainNode(scope: MachineScope, occasion: Occasion, startsAt = 0): Promise<DrainResult> {
  const { pass, target, machine } = scope;
  const nodeName = nodeNameOf(machine);
  if (!target || !nodeName) return { state: 'drained' };
  // A deletion that a suspect target held has noted that on its Machine.
  const trustedSince = occasion === 'deletion' ? 0 : (await readOutages(scope, maxAge.waiting)).trustedSince;
  const since = Math.max(pass.cluster.activeSince, trustedSince, startsAt);
  const isVmGone = !isForceDeleted(machine) && (await judgeVm(scope)) === 'gone';
  const policy = drainPolicyOf(
    { occasion, machine, node: scope.node, since, isVmGone },
    pass.settings,
    pass.clock.now(),
  );
  const forced = pass.clock.now() >= policy.forcedAt;
  const hadFailed = annotationOf(machine, OwnAnnotation.hadFailed) !== undefined;
  let blockers: Blocker[];
  try {
    if (occasion === 'deletion')
      await scope.editNodeStatus((draft) => markTerminating(draft, hadFailed, pass.clock.now()));
    // A preserved Node has a taint instead, so that a cordon on it is always somebody else's.
    if (occasion !== 'preservation') await scope.editNode(cordon);
    const all = await scanAll(target, Pods, { fieldSelector: `spec.nodeName=${nodeName}` });
    const taint = occasion === 'preservation' ? TaintKey.preserved : cordonTaint;
    const goes = (pod: Pod): boolean => isDrainable(pod) && (forced || !hasComeBack(pod, taint, policy.startedAt));
    const pods = all.filter(goes);
    const drain = {
      scope,
      pass,
      target,
      occasion,
      machine,
      node: scope.node,
      nodeName,
      policy,
      staying: all.filter((pod) => !goes(pod)),
    };
    blockers = await (forced ? deletePods(drain, pods) : evictPods(drain, pods));
  } catch (error) {
    const text = `Node ${nodeName} could not be drained: ${kubeFailure(error).message}`;
    blockers = [{ kind: kindOf(error), text, wakeAt: pass.clock.now() + retryDelay.short }];
    if (kindOf(error) === 'error') await pass.events.warn(machine, 'DrainFailed', text);
  }

  if (forced && (blockers.length === 0 || occasion === 'deletion')) {
    return { state: 'forced', message: `The drain was forced: ${policy.cause}. ${describeBlockers(blockers)}`.trim() };
  }
  if (blockers.length === 0) {
    measureDrain(scope, policy.startedAt);
    return { state: 'drained' };
  }
  const state = blockers.some(({ kind }) => kind === 'error') ? 'failed' : 'waiting';
  return { state, outcome: nextLook(blockers, forced ? undefined : policy) };
}

function cordon(node: Node): void {
  node.spec = { ...node.spec, unschedulable: true };
}

function markTerminating(node: Node, hadFailed: boolean, now: number): void {
  const fresh = hadFailed
    ? { reason: 'Unhealthy', message: 'The machine is being deleted because it failed.' }
    : { reason: 'ScaleDown', message: 'The machine is being deleted.' };
  const { reason, message } = conditionOf(node, 'Terminating') ?? fresh;
  setCondition(node, { type: 'Terminating', status: 'True', reason, message }, now);
}

/** `policy` is undefined when the drain is already forced. */
function nextLook(blockers: readonly Blocker[], policy: DrainPolicy | undefined): Waiting {
  const reason = blockers.some(({ kind }) => kind !== 'waiting') ? 'drain-blocked' : 'drain';
  const wakeAt = Math.min(...blockers.map((blocker) => blocker.wakeAt));
  if (!policy) return waiting(reason, describeBlockers(blockers), wakeAt);
  const message = describeWait(blockers, policy.forcedAt);
  return waiting(reason, message, Math.min(wakeAt, policy.forcedAt), policy.forcedAt);
}
