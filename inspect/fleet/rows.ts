/**
 * Objects, reduced to what an operator is shown. Rows go into Redis, pages and metrics, so each field is picked by
 * name: nothing of a provider spec, a template or an annotation's text can come along.
 */
import type { Condition, Machine, MachineSpec, Phase } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import type { MachineDisruptionBudget } from '../../kube/kinds/machine-disruption-budget.ts';
import type { MachineSet, MachineSetStatus } from '../../kube/kinds/machine-set.ts';
import type { NamespacedObject } from '../../kube/kinds/meta.ts';
import { MachineDisruptionBudgets, machineResources } from '../../kube/kinds/resources.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { classVersionOf } from '../../kube/rules/class-version.ts';
import { isHook } from '../../kube/rules/hook-annotations.ts';
import { keyFor } from '../../kube/rules/key.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import { maxAgeOf } from '../../kube/rules/max-age.ts';
import { annotationOf, controllerOf, createdAt } from '../../kube/rules/metadata.ts';
import { type BudgetRow, budgetRow } from './budgets.ts';

interface CommonRow {
  readonly namespace: string;
  readonly name: string;
  readonly createdAt: number;
  readonly deletingSince?: number | undefined;
  /** The name of the set or deployment that controls it. */
  readonly owner?: string | undefined;
}

export interface MachineRow extends CommonRow {
  readonly kind: 'Machine';
  readonly phase?: Phase | undefined;
  readonly phaseSince?: number | undefined;
  readonly class?: MachineSpec['class'];
  /** The version of that class from which its VM was made. */
  readonly classVersion?: string | undefined;
  readonly providerID?: string | undefined;
  readonly node?: string | undefined;
  /** From type to status. */
  readonly conditions: Readonly<Record<string, string>>;
  /** Left out after a success on a running machine, which is most of them. */
  readonly operation?: { readonly failed: boolean; readonly text: string };
  readonly preservedUntil?: number | undefined;
  /** The names of the annotations that hold, or will hold, its deletion. */
  readonly hooks?: readonly string[] | undefined;
}

export interface FailedMachineRow {
  readonly name: string;
  readonly providerID: string;
  readonly owner: string;
  readonly state: string;
  readonly operation: string;
}

interface GroupRow extends CommonRow {
  readonly desired: number;
  readonly current: number;
  readonly ready: number;
  readonly available: number;
  readonly minReadySeconds: number;
  readonly revision?: string | undefined;
  readonly className?: string | undefined;
  readonly conditions: readonly Pick<Condition, 'type' | 'status' | 'reason' | 'message'>[];
  readonly failedMachines: readonly FailedMachineRow[];
}

export interface SetRow extends GroupRow {
  readonly kind: 'MachineSet';
  readonly fullyLabeled: number;
  readonly machineClass?: MachineSpec['class'];
}

export interface DeploymentRow extends GroupRow {
  readonly kind: 'MachineDeployment';
  readonly updated: number;
  readonly unavailable: number;
  readonly paused: boolean;
  readonly strategy?: string | undefined;
  readonly maxSurge?: number | string | undefined;
  readonly maxUnavailable?: number | string | undefined;
  readonly revisionHistoryLimit?: number | undefined;
  readonly progressDeadlineSeconds?: number | undefined;
  readonly rollbackTo?: number | undefined;
  readonly collisionCount?: number | undefined;
  readonly maxAge?: number | undefined;
}

export interface ClassRow extends CommonRow {
  readonly kind: 'MachineClass';
  readonly provider?: string | undefined;
  readonly version?: string | undefined;
}

export type Row = MachineRow | SetRow | DeploymentRow | ClassRow | BudgetRow;
export type RowKind = Row['kind'];

/** The fleet as one listing found it. */
export interface Snapshot {
  readonly takenAt: number;
  readonly rows: readonly Row[];
  /** The namespaces that could not be listed. Their rows are from an earlier time. */
  readonly unlisted?: Readonly<Record<string, { readonly listedAt?: number | undefined }>> | undefined;
}

export function partOf({ takenAt, rows, unlisted = {} }: Snapshot, namespace: string): Snapshot {
  const own = Object.entries(unlisted).filter(([name]) => name === namespace);
  return { takenAt, rows: rows.filter((row) => row.namespace === namespace), unlisted: Object.fromEntries(own) };
}

export function isRowKind(kind: string): kind is RowKind {
  return [...machineResources, MachineDisruptionBudgets].some((resource) => resource.kind === kind);
}

export function keyOfRow({ kind, namespace, name }: Row): string {
  return keyFor(kind, namespace, name);
}

export function rowsOfKind<K extends RowKind>(rows: readonly Row[], kind: K): Extract<Row, { kind: K }>[] {
  return rows.filter((row): row is Extract<Row, { kind: K }> => row.kind === kind);
}

/** Gives undefined for a kind that is not shown. */
export function rowOf(object: NamespacedObject): Row | undefined {
  switch (object.kind) {
    case 'Machine':
      return machineRow(object);
    case 'MachineSet':
      return setRow(object);
    case 'MachineDeployment':
      return deploymentRow(object);
    case 'MachineClass':
      return classRow(object as MachineClass);
    case 'MachineDisruptionBudget':
      return budgetRow(object as MachineDisruptionBudget);
    default:
      return undefined;
  }
}

const longestText = 1000;

function clip(text: string): string {
  return text.length > longestText ? `${text.slice(0, longestText)}…` : text;
}

function commonRow(object: NamespacedObject): CommonRow {
  const { namespace, name, deletionTimestamp } = object.metadata;
  return {
    namespace,
    name,
    createdAt: createdAt(object),
    deletingSince: parseTime(deletionTimestamp),
    owner: controllerOf(object)?.name,
  };
}

function classRow(machineClass: MachineClass): ClassRow {
  const { provider } = machineClass;
  return { kind: 'MachineClass', ...commonRow(machineClass), provider, version: classVersionOf(machineClass) };
}

function machineRow(machine: Machine): MachineRow {
  const { currentStatus, lastOperation, conditions = [] } = machine.status ?? {};
  const { state, description } = lastOperation ?? {};
  const hooks = Object.keys(machine.metadata.annotations ?? {}).filter(isHook);
  const isRoutine = currentStatus?.phase === 'Running' && state === 'Successful';
  return {
    kind: 'Machine',
    ...commonRow(machine),
    phase: currentStatus?.phase || undefined,
    phaseSince: parseTime(currentStatus?.lastUpdateTime),
    class: machine.spec?.class,
    classVersion: annotationOf(machine, OwnAnnotation.classVersion),
    providerID: machine.spec?.providerID,
    node: nodeNameOf(machine),
    conditions: Object.fromEntries(conditions.map(({ type, status }) => [type, status])),
    operation: description && !isRoutine ? { failed: state === 'Failed', text: clip(description) } : undefined,
    preservedUntil: parseTime(currentStatus?.preserveExpiryTime),
    hooks: hooks.length > 0 ? hooks : undefined,
  };
}

function groupRow(group: MachineSet | MachineDeployment, conditions: readonly Condition[] = []): GroupRow {
  const { spec, status } = group;
  return {
    ...commonRow(group),
    desired: spec?.replicas ?? 0,
    current: status?.replicas ?? 0,
    ready: status?.readyReplicas ?? 0,
    available: status?.availableReplicas ?? 0,
    minReadySeconds: spec?.minReadySeconds ?? 0,
    revision: annotationOf(group, Annotation.revision),
    className: spec?.template?.spec?.class?.name,
    conditions: conditions.map(({ type, status, reason, message }) => ({
      type,
      status,
      reason,
      message: message && clip(message),
    })),
    failedMachines: failedMachineRows(status?.failedMachines),
  };
}

function failedMachineRows(machines: MachineSetStatus['failedMachines'] = []): FailedMachineRow[] {
  return machines.map(({ name = '', providerID = '', ownerRef = '', lastOperation }) => ({
    name,
    providerID,
    owner: ownerRef,
    state: lastOperation?.state ?? '',
    operation: lastOperation?.type ?? '',
  }));
}

function setRow(set: MachineSet): SetRow {
  return {
    kind: 'MachineSet',
    ...groupRow(set, set.status?.machineSetCondition),
    fullyLabeled: set.status?.fullyLabeledReplicas ?? 0,
    machineClass: set.spec?.machineClass,
  };
}

function deploymentRow(deployment: MachineDeployment): DeploymentRow {
  const { spec, status } = deployment;
  return {
    kind: 'MachineDeployment',
    ...groupRow(deployment, status?.conditions),
    updated: status?.updatedReplicas ?? 0,
    unavailable: status?.unavailableReplicas ?? 0,
    paused: spec?.paused ?? false,
    strategy: spec?.strategy?.type,
    maxSurge: spec?.strategy?.rollingUpdate?.maxSurge,
    maxUnavailable: spec?.strategy?.rollingUpdate?.maxUnavailable,
    revisionHistoryLimit: spec?.revisionHistoryLimit,
    progressDeadlineSeconds: spec?.progressDeadlineSeconds,
    rollbackTo: spec?.rollbackTo ? (spec.rollbackTo.revision ?? 0) : undefined,
    collisionCount: status?.collisionCount,
    maxAge: maxAgeOf(deployment),
  };
}
