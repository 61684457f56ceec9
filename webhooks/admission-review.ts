/** What admission makes of one write: whether to refuse it, and what it changes. */

import * as z from 'zod';
import type { Node } from '../kube/kinds/core.ts';
import type { MachineClass } from '../kube/kinds/machine-class.ts';
import type { MachineDisruptionBudget } from '../kube/kinds/machine-disruption-budget.ts';
import type { MachineSet } from '../kube/kinds/machine-set.ts';
import type { KubeObject } from '../kube/kinds/meta.ts';
import { MachineDisruptionBudgets, machineResources, Nodes } from '../kube/kinds/resources.ts';
import { nodeFingerprint } from '../kube/rules/digest.ts';
import { disruptionBudgetProblems } from '../kube/rules/disruption-budgets.ts';
import { sizeOf } from '../kube/rules/replication.ts';
import { type Problem, problemsOf } from '../kube/rules/validation.ts';
import { excessReplicas, ignoredValuesOf } from '../kube/rules/validation-at-admission.ts';
import { glimpseSchema, type Report } from './changes.ts';
import type { WebhookDependencies } from './dependencies.ts';

const object = z.looseObject({ metadata: z.looseObject({}) }).nullish();

export const reviewSchema = z.object({
  request: z.object({
    uid: z.string().max(128),
    operation: z.enum(['CREATE', 'UPDATE', 'DELETE', 'CONNECT']),
    resource: z.object({ resource: z.string() }),
    subResource: z.string().optional(),
    name: z.string().optional(),
    namespace: z.string().optional(),
    dryRun: z.boolean().nullish(),
    object,
    oldObject: object,
  }),
});

export type Write = z.infer<typeof reviewSchema>['request'];

export interface Verdict {
  readonly problems: Problem[];
  readonly warnings: string[];
}

const accepted: Verdict = { problems: [], warnings: [] };

type Rules = Pick<WebhookDependencies, 'serves' | 'reviewClass' | 'maxMachines'>;

/** Only an error that this write brings in counts, so an invalid object can always be mended, scaled or deleted. */
export function judge(write: Write, rules: Rules): Verdict {
  const [after, before] = objectsOf(write);
  if (!after || after.metadata.deletionTimestamp || !rules.serves(write.namespace ?? '')) return accepted;
  // A Scale has its replicas in the same place as a set or deployment.
  const replicasOf = (each: KubeObject | undefined): number => (each ? sizeOf(each as MachineSet) : 0);
  const excess = excessReplicas(replicasOf(after), replicasOf(before), rules.maxMachines);
  if (write.subResource) return write.subResource === 'scale' ? { problems: excess, warnings: [] } : accepted;

  const idOf = ({ field, message }: Problem): string => `${field} ${message}`;
  const known = new Set(before && review(before, rules).problems.map(idOf));
  const { problems, warnings } = review(after, rules);
  return { problems: [...excess, ...problems.filter((problem) => !known.has(idOf(problem)))], warnings };
}

function review(object: KubeObject, rules: Rules): Verdict {
  if (object.kind === 'Node') return accepted;
  if (object.kind === 'MachineClass') return rules.reviewClass(object as MachineClass);
  const isBudget = object.kind === MachineDisruptionBudgets.kind;
  if (isBudget) return { problems: disruptionBudgetProblems(object as MachineDisruptionBudget), warnings: [] };
  return { problems: [...problemsOf(object), ...ignoredValuesOf(object)], warnings: [] };
}

export function reportsOf(write: Write): Report[] {
  const [after, before] = objectsOf(write);
  const last = after ?? before;
  if (!last || write.dryRun) return [];
  if (last.kind === 'Node' && after && before && nodeFingerprint(after as Node) === nodeFingerprint(before as Node))
    return [];

  const { deletionTimestamp, finalizers = [] } = last.metadata;
  const gone = finalizers.length === 0 && (!after || deletionTimestamp !== undefined);
  // A Scale has a spec of its own, and says nothing of owners.
  const glimpses = write.subResource === 'scale' ? [{ kind: last.kind, metadata: last.metadata }] : [after, before];
  return glimpses.flatMap((each) => (each ? [{ object: glimpseSchema.parse(each), gone, early: true }] : []));
}

/** The new object and the old. The kind comes from the resource, since a write to `scale` carries a Scale. */
function objectsOf(write: Write): (KubeObject | undefined)[] {
  const resources = [...machineResources, MachineDisruptionBudgets, Nodes];
  const kind = resources.find(({ plural }) => plural === write.resource.resource)?.kind;
  return [write.object, write.oldObject].map((each) =>
    kind && each ? ({ ...each, kind } as unknown as KubeObject) : undefined,
  );
}
