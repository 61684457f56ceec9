/** Empties a Node in short steps that any worker can take. Call `drainNode` on each pass until it is drained or forced. */
import type { KubeApi } from '../../../kube/client/api.ts';
import { modify, modifyStatus } from '../../../kube/client/modify.ts';
import type { Node, Pod } from '../../../kube/kinds/core.ts';
import { Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { conditionOf, setCondition } from '../../../kube/rules/node-conditions.ts';
import type { Waiting } from '../../../queue/ports.ts';
import { waiting } from '../../runtime/outcome.ts';
import type { Pass } from '../../runtime/pass.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { measureDrain } from '../metrics.ts';
import { describeHolds, describeWait, type Hold, kubeFailure } from './blockers.ts';
import { deletePods } from './forced.ts';
import { evictPods } from './normal.ts';
import { isDrainable } from './pods.ts';
import { type Terms, termsOf } from './policy.ts';
import type { DrainRequest } from './request.ts';

/** Each result carries the Node as it now stands. */
export type DrainResult = { readonly node: Node | undefined } & (
  | { readonly state: 'drained' }
  | {
      readonly state: 'forced';
      /** Why it was forced. A deletion goes on after an error in a forced drain, which is then noted here too. */
      readonly message: string;
    }
  | {
      /** Both go on at `outcome.wakeAt`; `failed` is for the status to show. The message changes only with the facts. */
      readonly state: 'waiting' | 'failed';
      readonly outcome: Waiting;
    }
);

/**
 * Cordons the Node (after marking it `Terminating`, for a deletion) and takes the next step for each of its pods.
 * Failures of the API server come back in the result. A blocked, failing or forced drain raises its own Events.
 */
export async function drainNode(pass: Pass, target: KubeApi, request: DrainRequest): Promise<DrainResult> {
  const terms = termsOf(request, pass.settings, pass.clock.now());
  const forced = pass.clock.now() >= terms.forcedAt;
  let { node } = request;
  let holds: Hold[];
  try {
    node &&= await closeNode(target, node, request, pass.clock.now());
    const drain = { ...request, node, pass, target, terms };
    const pods = await podsOn(target, request.nodeName);
    holds = await (forced ? deletePods(drain, pods) : evictPods(drain, pods));
  } catch (error) {
    const text = `Node ${request.nodeName} could not be drained: ${kubeFailure(error).message}`;
    holds = [{ kind: 'error', text, wakeAt: pass.clock.now() + retryDelay.short }];
    await pass.events.warn(request.machine, 'DrainFailed', text);
  }

  if (forced && (holds.length === 0 || request.occasion === 'deletion')) {
    return { state: 'forced', node, message: `The drain was forced: ${terms.cause}. ${describeHolds(holds)}`.trim() };
  }
  if (holds.length === 0) {
    measureDrain({ pass, machine: request.machine }, terms.startedAt);
    return { state: 'drained', node };
  }
  const state = holds.some(({ kind }) => kind === 'error') ? 'failed' : 'waiting';
  return { state, node, outcome: nextLook(holds, forced ? undefined : terms) };
}

/** Keeps new pods off the Node. A preserved one has a taint for that, so that a cordon is always somebody else's. */
async function closeNode(target: KubeApi, node: Node, request: DrainRequest, now: number): Promise<Node | undefined> {
  if (request.occasion === 'preservation') return node;
  const marked =
    request.occasion === 'deletion'
      ? await modifyStatus(target, Nodes, node, (draft) => markTerminating(draft, request.wasFailed ?? false, now))
      : node;
  if (!marked) return undefined;
  return modify(target, Nodes, marked, (draft) => {
    draft.spec = { ...draft.spec, unschedulable: true };
  });
}

function markTerminating(node: Node, wasFailed: boolean, now: number): void {
  const fresh = wasFailed
    ? { reason: 'Unhealthy', message: 'The machine is being deleted because it failed.' }
    : { reason: 'ScaleDown', message: 'The machine is being deleted.' };
  const { reason, message } = conditionOf(node, 'Terminating') ?? fresh;
  setCondition(node, { type: 'Terminating', status: 'True', reason, message }, now);
}

async function podsOn(target: KubeApi, nodeName: string): Promise<Pod[]> {
  const pods: Pod[] = [];
  for await (const pod of target.scan(Pods, { fieldSelector: `spec.nodeName=${nodeName}` })) {
    if (isDrainable(pod)) pods.push(pod);
  }
  return pods;
}

/** `terms` is undefined when the drain is already forced. */
function nextLook(holds: readonly Hold[], terms: Terms | undefined): Waiting {
  const reason = holds.some(({ kind }) => kind !== 'waiting') ? 'drain-blocked' : 'drain';
  const wakeAt = Math.min(...holds.map((hold) => hold.wakeAt));
  if (!terms) return waiting(reason, describeHolds(holds), wakeAt);
  const message = describeWait(holds, terms.forcedAt);
  return waiting(reason, message, Math.min(wakeAt, terms.forcedAt), terms.forcedAt);
}
