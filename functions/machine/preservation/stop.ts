import type { Machine } from '../../../kube/kinds/machine.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import { Annotation, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { setAnnotation } from '../../../kube/rules/metadata.ts';
import { setCondition } from '../../../kube/rules/node-conditions.ts';
import { expiryOf, type PreservationStep, setExpiry, wishOf } from '../../../kube/rules/preservation.ts';
import { enableScaleDown } from '../../../kube/rules/scale-down.ts';
import { settled } from '../../runtime/outcome.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { setPreservedTaint, stoppedCondition } from './marks.ts';
import { isInRollout } from './rollout.ts';

type Stop = Extract<PreservationStep, { action: 'stop' }>;

const explanations = {
  expired: 'Preservation expired.',
  recovered: 'Preservation stopped, as the machine is not failed.',
  released: 'Preservation stopped, as no annotation asks for it any more.',
} satisfies Record<Stop['cause'], string>;

/** The expiry is cleared last, so that a stop which is cut short is taken up again. */
export async function stopPreserving(scope: MachineScope, stop: Stop): Promise<Progress> {
  const { pass, machine: judged, node } = scope;
  const expiry = expiryOf(judged);
  const isMarked = expiry !== undefined;
  if (!isMarked && !stop.removeAnnotations) return settled;
  const inRollout = node !== undefined && isMarked && (await isInRollout(pass, judged));

  if (isMarked) await scope.editNodeStatus((draft) => setCondition(draft, stoppedCondition, pass.clock.now()));
  await scope.editNode((draft) => {
    if (stop.removeAnnotations) removeWish(draft, node);
    if (isMarked) setPreservedTaint(draft, false, pass.clock.now());
    if (isMarked && !inRollout) enableScaleDown(draft);
  });
  await scope.edit((draft) => {
    // An operator who has just moved the expiry wants the machine kept.
    if (expiryOf(draft) === expiry) clearAnnotations(draft, judged, stop);
  });
  scope.stage((draft) => {
    if (!stop.keepExpiry && expiryOf(draft) === expiry) setExpiry(draft, undefined);
  });
  await scope.save();

  // A rollout that ended just now saw the expiry, and left the annotations to us.
  if (inRollout && !(await isInRollout(pass, judged))) await scope.editNode(enableScaleDown);
  if (isMarked && scope.stored.metadata.resourceVersion !== judged.metadata.resourceVersion) {
    await pass.events.inform(judged, 'PreservationStopped', explanations[stop.cause]);
  }
  return settled;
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
function removeWish(draft: KubeObject, judged: KubeObject | undefined): void {
  const wish = wishOf(draft);
  if (wish === wishOf(judged) && wish !== 'unknown') setAnnotation(draft, Annotation.preserve, undefined);
}
