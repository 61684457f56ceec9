/** Puts a preserve value where it counts: on the Node if that already has one, and otherwise on the Machine. */
import type { KubeApi } from '../../kube/client/api.ts';
import { modify, modifyStatus } from '../../kube/client/modify.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { formatDuration } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import { annotationOf, controllerOf, isDeleting, setAnnotation } from '../../kube/rules/metadata.ts';
import {
  expiryAfter,
  expiryOf,
  isExpired,
  isFailed,
  setExpiry,
  setOwnWish,
  wishOf,
} from '../../kube/rules/preservation.ts';

export interface Order {
  readonly value: 'now' | 'when-failed' | 'false';
  /** How long to preserve, if not for the machine's own timeout. */
  readonly term?: number | undefined;
}

export interface Target {
  readonly api: KubeApi;
  /** Nothing named a target, so the Node may well be in another cluster. */
  readonly isGuess: boolean;
}

export interface Clusters {
  readonly control: KubeApi;
  openTarget(): Promise<Target | undefined>;
}

export interface Receipt {
  readonly lines: readonly string[];
  readonly warning?: string | undefined;
}

interface NodeSearch {
  readonly governing?: { readonly api: KubeApi; readonly node: Node };
  readonly warning?: string;
}

export async function carryOut(order: Order, found: Machine, clusters: Clusters, now: number): Promise<Receipt> {
  const { name } = found.metadata;
  const { governing, warning } = await findGoverningNode(found, clusters);
  const tooLate = new Error(`Machine ${name} is already being deleted`);

  let machine = await modify(clusters.control, Machines, found, (draft) => {
    if (isDeleting(draft)) throw tooLate;
    if (order.value !== 'false' && isExpired(draft, now)) {
      throw new Error(`the preservation of Machine ${name} has just expired; try again if it is not being replaced`);
    }
    setAnnotation(draft, OwnAnnotation.preserveFor, order.term === undefined ? undefined : formatDuration(order.term));
    if (!governing) setOwnWish(draft, order.value);
  });
  if (machine && governing) {
    const annotate = (draft: Node): void => setAnnotation(draft, Annotation.preserve, order.value);
    if (!(await modify(governing.api, Nodes, governing.node, annotate))) throw tooLate;
  }
  machine &&= await modifyStatus(clusters.control, Machines, machine, (draft) => {
    if (order.term === undefined || expiryOf(draft) === undefined || !startsAtOnce(order, draft)) return;
    setExpiry(draft, expiryAfter(now, order.term));
  });
  if (!machine) throw tooLate;

  const holder = governing ? `node/${governing.node.metadata.name}` : `machine/${name}`;
  return { lines: [`${holder} annotated ${Annotation.preserve}=${order.value}`, forecast(order, machine)], warning };
}

async function findGoverningNode(machine: Machine, { openTarget }: Clusters): Promise<NodeSearch> {
  const name = nodeNameOf(machine);
  if (!name) return {};
  const wasAnnotated = Boolean(annotationOf(machine, Annotation.lastNodePreserveValue));
  try {
    const target = await openTarget();
    const node = await target?.api.get(Nodes, { name });
    if (!node && target?.isGuess && wasAnnotated) throw new Error('it is not in the control cluster');
    return target && node && wishOf(node) !== 'none' ? { governing: { api: target.api, node } } : {};
  } catch (error) {
    const trouble = `Node ${name} cannot be read (${(error as Error).message})`;
    // The Machine's annotation would be accepted, and then silently overruled.
    if (wasAnnotated) throw new Error(`${trouble}, and its annotation is the one that counts; use --target-kubeconfig`);
    return { warning: `${trouble}; a preserve annotation on it would overrule the Machine's` };
  }
}

function startsAtOnce({ value }: Order, machine: Machine): boolean {
  return value === 'now' || (value === 'when-failed' && isFailed(machine));
}

function forecast(order: Order, machine: Machine): string {
  const named = `Machine ${machine.metadata.name}`;
  if (order.value === 'false') {
    return isFailed(machine) && controllerOf(machine)?.kind === 'MachineSet'
      ? `${named} has failed, so its set now deletes and replaces it.`
      : `${named} is released, and will not be preserved automatically.`;
  }
  const length = order.term === undefined ? '' : ` for ${formatDuration(order.term)}`;
  if (!startsAtOnce(order, machine)) return `${named} will be preserved${length} if it fails.`;
  const expiry = expiryOf(machine);
  return expiry === undefined
    ? `${named} will be preserved${length}, starting now.`
    : `${named} is preserved until ${formatTime(expiry)}.`;
}
