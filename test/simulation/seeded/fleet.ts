/** How the judges read objects. It shares no rule with the product, so that one mistake cannot fool both. */
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import type { MachineDeployment } from '../../../kube/kinds/machine-deployment.ts';
import type { MachineSet } from '../../../kube/kinds/machine-set.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import { Annotation, Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf, isControlledBy, isDeleting, labelOf } from '../../../kube/rules/metadata.ts';

/** One cluster at one moment. */
export interface Fleet {
  readonly at: number;
  readonly machines: readonly Machine[];
  readonly sets: readonly MachineSet[];
  readonly deployments: readonly MachineDeployment[];
  readonly nodes: readonly Node[];
}

export const nameOf = ({ metadata }: KubeObject): string => metadata.name;
export const phaseOf = (machine: Machine): string => machine.status?.currentStatus?.phase ?? '';
export const sizeOf = (owner: MachineSet | MachineDeployment | undefined): number => owner?.spec?.replicas ?? 0;
export const expiryOf = (machine: Machine): number =>
  Date.parse(machine.status?.currentStatus?.preserveExpiryTime ?? '');
export const isLive = (machine: Machine): boolean => !isDeleting(machine);
export const isAvailable = (machine: Machine): boolean =>
  isLive(machine) && /^(Running|Available)$/.test(phaseOf(machine));
export const isReady = (node: Node | undefined): boolean =>
  node?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
export const isAutoPreserved = (machine: Machine): boolean =>
  isLive(machine) && annotationOf(machine, Annotation.preserve) === 'auto-preserved';

export const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

/** The version of `object` among `objects`. */
export function versionIn<T extends KubeObject>(objects: readonly T[], object: KubeObject): T | undefined {
  return objects.find(({ metadata }) => metadata.uid === object.metadata.uid);
}

export function ownerIn<T extends KubeObject>(owners: readonly T[], child: KubeObject | undefined): T | undefined {
  return child && owners.find((owner) => isControlledBy(child, owner));
}

export function childrenIn<T extends KubeObject>(children: readonly T[], owner: KubeObject): T[] {
  return children.filter((child) => isControlledBy(child, owner));
}

export function machinesOf(fleet: Fleet, deployment: MachineDeployment): Machine[] {
  return childrenIn(fleet.sets, deployment).flatMap((set) => childrenIn(fleet.machines, set));
}

export function nodeOf(fleet: Fleet, machine: Machine): Node | undefined {
  return fleet.nodes.find((node) => nameOf(node) === labelOf(machine, Label.node));
}

/** The names in one of the annotations that list machines. */
export function namesIn(object: KubeObject | undefined, key: string): string[] {
  const text = object && annotationOf(object, key);
  return text ? text.split(',').map((item) => item.replace(/~.*/, '')) : [];
}

/** The slots of failed machines that are gone and not yet replaced. */
export function openReplacements(fleet: Fleet, set: MachineSet): number {
  const isTaken = (name: string): boolean =>
    fleet.machines.some(
      (each) => isLive(each) && [nameOf(each), annotationOf(each, OwnAnnotation.replaces)].includes(name),
    );
  return namesIn(set, OwnAnnotation.pendingReplacements).filter((name) => !isTaken(name)).length;
}

/** The most machines that a rollout may have, and the fewest that it must leave available. */
export function budgetOf(deployment: MachineDeployment): { most: number; fewest: number } {
  const wanted = sizeOf(deployment);
  const { type, rollingUpdate, inPlaceUpdate } = deployment.spec?.strategy ?? {};
  if (type === 'Recreate') return { most: wanted, fewest: 0 };
  const { maxSurge = 0, maxUnavailable = 0 } = rollingUpdate ?? inPlaceUpdate ?? {};
  const count = (value: number | string): number =>
    typeof value === 'number' ? value : (Number.parseInt(value, 10) * wanted) / 100;
  const surge = Math.ceil(count(maxSurge));
  const unavailable = Math.floor(count(maxUnavailable)) || (surge === 0 ? 1 : 0);
  return { most: wanted + surge, fewest: wanted - unavailable };
}
