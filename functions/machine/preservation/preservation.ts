/** The machine's side of preservation: every pass brings the Machine and its Node in line with the annotation. */
import { modify } from '../../../kube/client/modify.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf, isDeleting, setAnnotation } from '../../../kube/rules/metadata.ts';
import { decidePreservation, expiryOf, nodeGoverns, wishOf } from '../../../kube/rules/preservation.ts';
import type { Alarm } from '../../../queue/ports.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { VolumeIds } from '../drain/request.ts';
import { preserve } from './preserve.ts';
import type { Applied, PreservationScope } from './scope.ts';
import { stopPreserving } from './stop.ts';

/**
 * Call it on every pass over a machine that is not being deleted, in any phase, once a change of phase is written.
 * For a machine that preservation does not concern it makes no request. Gives undefined if the Machine has vanished.
 * The outcome carries the expiry alarm, which the pass must return.
 */
export async function applyPreservation(
  pass: Pass,
  subjects: PreservationScope,
  volumeIds: VolumeIds,
): Promise<Applied | undefined> {
  await warnOfUnknownValues(pass, subjects);
  const now = pass.clock.now();
  const step = decidePreservation(subjects.machine, subjects.node, now);
  const applied =
    step.action === 'preserve'
      ? await preserve(pass, subjects, step.automatic, volumeIds)
      : await stopPreserving(pass, subjects, step);
  if (!applied) return undefined;

  const removed = step.action === 'stop' && step.removeAnnotations;
  const machine = removed ? applied.machine : await recordNodeValue(pass, applied.machine, subjects);
  if (!machine) return undefined;
  // Judged at the time of the decision, so that an expiry which has passed since then still gets its pass.
  const alarm = expiryAlarm(machine, step.action === 'preserve' ? Number.NEGATIVE_INFINITY : now);
  return { machine, node: applied.node, outcome: { ...applied.outcome, alarm } };
}

/** For outcomes of passes that end before `applyPreservation`: a preserved machine's timer must outlive them. */
export function expiryAlarm(machine: Machine, now: number): Alarm | undefined {
  const at = expiryOf(machine);
  return at !== undefined && at > now && !isDeleting(machine) ? { name: 'preserve-expiry', at } : undefined;
}

/** Remembering what the Node said is how its removal is later told from its never having been there. */
async function recordNodeValue(pass: Pass, machine: Machine, judged: PreservationScope): Promise<Machine | undefined> {
  const wish = wishOf(judged.node);
  if (!nodeGoverns(judged.machine, judged.node) || wish === 'unknown') return machine;
  return modify(pass.cluster.control, Machines, machine, (draft) => {
    // An annotation that arrived during this pass has not been judged yet.
    if (wishOf(draft) !== wishOf(judged.machine)) return;
    setAnnotation(draft, Annotation.preserve, undefined);
    setAnnotation(draft, Annotation.lastNodePreserveValue, wish === 'none' ? '' : wish);
  });
}

async function warnOfUnknownValues(pass: Pass, { machine, node }: PreservationScope): Promise<void> {
  const holders: (Machine | Node)[] = node ? [machine, node] : [machine];
  for (const holder of holders.filter((each) => wishOf(each) === 'unknown')) {
    const value = JSON.stringify(annotationOf(holder, Annotation.preserve)?.slice(0, 63));
    const found = `The annotation ${Annotation.preserve} on ${holder.kind} ${holder.metadata.name} has the unknown value ${value}`;
    await pass.events.warn(machine, 'UnknownPreserveValue', `${found}. Use "now", "when-failed" or "false".`);
  }
}
