import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf, isDeleting, setAnnotation } from '../../../kube/rules/metadata.ts';
import { decidePreservation, expiryOf, nodeGoverns, wishOf } from '../../../kube/rules/preservation.ts';
import type { Alarm } from '../../../queue/ports.ts';
import { copyConditions } from '../health/health.ts';
import { maxAge, readOutages } from '../health/outages.ts';
import { suspectTarget } from '../preconditions.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { preserve } from './preserve.ts';
import { stopPreserving } from './stop.ts';

/** For a machine that preservation does not concern, this makes no request of its own. */
export async function applyPreservation(scope: MachineScope): Promise<Progress | undefined> {
  // Preservation goes by the phase, so a new one must have been written.
  await scope.save();
  const { pass, machine, node } = scope;
  if (isDeleting(machine)) return;
  await warnOfUnknownValues(scope);
  const now = pass.clock.now();
  const step = decidePreservation(machine, node, now);
  // In the wrong cluster, the annotation on the Node would seem to be gone, and the marks on it could not be removed.
  const stopsUnseen = step.action === 'stop' && !node && expiryOf(machine) !== undefined;
  if (stopsUnseen && (await readOutages(scope, maxAge.destroying)).isTargetSuspect) throw suspectTarget(scope);
  const outcome =
    step.action === 'preserve' ? await preserve(scope, step.automatic) : await stopPreserving(scope, step);
  if (step.action === 'preserve' || !step.removeAnnotations) await recordNodeValue(scope, machine, node);
  // Preservation sets a condition of its own, and no pass follows from a pass's own write.
  if (scope.node !== node) copyConditions(scope);
  // Judged at the time of the decision, so that an expiry which has passed since then still gets its pass.
  return { ...outcome, alarm: expiryAlarm(scope.machine, step.action === 'preserve' ? Number.NEGATIVE_INFINITY : now) };
}

/** For outcomes of passes that end before `applyPreservation`: a preserved machine's timer must outlive them. */
export function expiryAlarm(machine: Machine, now: number): Alarm | undefined {
  const at = expiryOf(machine);
  return at !== undefined && at > now && !isDeleting(machine) ? { name: 'preserve-expiry', at } : undefined;
}

/** Remembering what the Node said is how its removal is later told from its never having been there. */
async function recordNodeValue(scope: MachineScope, judged: Machine, node: Node | undefined): Promise<void> {
  const wish = wishOf(node);
  if (!nodeGoverns(judged, node) || wish === 'unknown') return;
  await scope.edit((draft) => {
    // An annotation that arrived during this pass has not been judged yet.
    if (wishOf(draft) !== wishOf(judged)) return;
    setAnnotation(draft, Annotation.preserve, undefined);
    setAnnotation(draft, Annotation.lastNodePreserveValue, wish === 'none' ? '' : wish);
  });
}

async function warnOfUnknownValues({ pass, machine, node }: MachineScope): Promise<void> {
  const holders: (Machine | Node)[] = node ? [machine, node] : [machine];
  for (const holder of holders.filter((each) => wishOf(each) === 'unknown')) {
    const value = JSON.stringify(annotationOf(holder, Annotation.preserve)?.slice(0, 63));
    const found = `The annotation ${Annotation.preserve} on ${holder.kind} ${holder.metadata.name} has the unknown value ${value}`;
    await pass.events.warn(machine, 'UnknownPreserveValue', `${found}. Use "now", "when-failed" or "false".`);
  }
}
