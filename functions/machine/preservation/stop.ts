import { modify, modifyStatus } from '../../../kube/client/modify.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import { Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Annotation, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { setAnnotation } from '../../../kube/rules/metadata.ts';
import { setCondition } from '../../../kube/rules/node-conditions.ts';
import { expiryOf, type PreservationStep, setExpiry, wishOf } from '../../../kube/rules/preservation.ts';
import { enableScaleDown } from '../../../kube/rules/scale-down.ts';
import { settled } from '../../runtime/outcome.ts';
import type { Pass } from '../../runtime/pass.ts';
import { setPreservedTaint, stoppedCondition } from './marks.ts';
import { isInRollout } from './rollout.ts';
import type { Applied, PreservationScope } from './scope.ts';

type Stop = Extract<PreservationStep, { action: 'stop' }>;

const explanations = {
  expired: 'Preservation expired.',
  recovered: 'Preservation stopped, as the machine is not failed.',
  released: 'Preservation stopped, as no annotation asks for it any more.',
} satisfies Record<Stop['cause'], string>;

/** The expiry is cleared last, so that a stop which is cut short is taken up again. */
export async function stopPreserving(pass: Pass, judged: PreservationScope, stop: Stop): Promise<Applied | undefined> {
  const expiry = expiryOf(judged.machine);
  if (expiry === undefined && !stop.removeAnnotations) return { ...judged, outcome: settled };
  const inRollout = judged.node !== undefined && expiry !== undefined && (await isInRollout(pass, judged.machine));

  let node = await clearNode(pass, judged, stop, inRollout);
  let machine = await modify(pass.cluster.control, Machines, judged.machine, (draft) => {
    // An operator who has just moved the expiry wants the machine kept.
    if (expiryOf(draft) === expiry) clearAnnotations(draft, judged.machine, stop);
  });
  if (machine && !stop.keepExpiry) {
    machine = await modifyStatus(pass.cluster.control, Machines, machine, (draft) => {
      if (expiryOf(draft) === expiry) setExpiry(draft, undefined);
    });
  }

  // A rollout that ended just now saw the expiry, and left the annotations to us.
  if (inRollout && node && pass.cluster.target && !(await isInRollout(pass, judged.machine))) {
    node = await modify(pass.cluster.target, Nodes, node, enableScaleDown);
  }

  if (!machine) return undefined;
  if (expiry !== undefined && machine.metadata.resourceVersion !== judged.machine.metadata.resourceVersion) {
    await pass.events.inform(machine, 'PreservationStopped', explanations[stop.cause]);
  }
  return { machine, node, outcome: settled };
}

async function clearNode(
  pass: Pass,
  judged: PreservationScope,
  stop: Stop,
  inRollout: boolean,
): Promise<Node | undefined> {
  const { clock } = pass;
  const { target } = pass.cluster;
  const { node } = judged;
  if (!target || !node) return node;
  const isMarked = expiryOf(judged.machine) !== undefined;
  const stopped = isMarked
    ? await modifyStatus(target, Nodes, node, (draft) => setCondition(draft, stoppedCondition, clock.now()))
    : node;
  if (!stopped) return undefined;
  return modify(target, Nodes, stopped, (draft) => {
    if (stop.removeAnnotations) removeWish(draft, node);
    if (isMarked) setPreservedTaint(draft, false, clock.now());
    if (isMarked && !inRollout) enableScaleDown(draft);
  });
}

function clearAnnotations(draft: Machine, judged: Machine, stop: Stop): void {
  if (stop.removeAnnotations) {
    removeWish(draft, judged);
    setAnnotation(draft, Annotation.lastNodePreserveValue, undefined);
  }
  // After a recovery, `when-failed` still stands, and so does the length that was asked for with it.
  if (stop.cause !== 'recovered') setAnnotation(draft, OwnAnnotation.preserveFor, undefined);
}

/** Leaves a value that we do not understand, or that has changed since it was judged. */
function removeWish(draft: KubeObject, judged: KubeObject): void {
  const wish = wishOf(draft);
  if (wish === wishOf(judged) && wish !== 'unknown') setAnnotation(draft, Annotation.preserve, undefined);
}
