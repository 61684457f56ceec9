import type * as core from './core.ts';
import type { Machine } from './machine.ts';
import type { MachineClass } from './machine-class.ts';
import type { MachineDeployment } from './machine-deployment.ts';
import type { MachineDisruptionBudget } from './machine-disruption-budget.ts';
import type { MachineSet } from './machine-set.ts';
import type { KubeObject } from './meta.ts';

/** Where objects of type `T` live in the API. */
export interface Resource<T extends KubeObject = KubeObject> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set; it ties the resource to its type. */
  readonly type?: T;
}

export const machineGroup = 'machine.sapcloud.io';
export const machineVersion = 'v1alpha1';
export const machineApiVersion = `${machineGroup}/${machineVersion}`;

function namespaced<T extends KubeObject>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { apiVersion, kind, plural, namespaced: true };
}

function clusterWide<T extends KubeObject>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { apiVersion, kind, plural, namespaced: false };
}

export const Machines = namespaced<Machine>(machineApiVersion, 'Machine', 'machines');
export const MachineSets = namespaced<MachineSet>(machineApiVersion, 'MachineSet', 'machinesets');
export const MachineDeployments = namespaced<MachineDeployment>(
  machineApiVersion,
  'MachineDeployment',
  'machinedeployments',
);
export const MachineClasses = namespaced<MachineClass>(machineApiVersion, 'MachineClass', 'machineclasses');

export const machineResources: readonly Resource[] = [MachineClasses, MachineDeployments, MachineSets, Machines];

/** Our own kind. Its CRD need not be installed. */
export const MachineDisruptionBudgets = namespaced<MachineDisruptionBudget>(
  `millwright.${machineApiVersion}`,
  'MachineDisruptionBudget',
  'machinedisruptionbudgets',
);

export const Nodes = clusterWide<core.Node>('v1', 'Node', 'nodes');
export const Namespaces = clusterWide<KubeObject>('v1', 'Namespace', 'namespaces');
export const Pods = namespaced<core.Pod>('v1', 'Pod', 'pods');
export const Secrets = namespaced<core.Secret>('v1', 'Secret', 'secrets');
export const Events = namespaced<core.Event>('v1', 'Event', 'events');
export const Deployments = namespaced<core.Deployment>('apps/v1', 'Deployment', 'deployments');
export const Leases = namespaced<core.Lease>('coordination.k8s.io/v1', 'Lease', 'leases');
export const PersistentVolumes = clusterWide<core.PersistentVolume>('v1', 'PersistentVolume', 'persistentvolumes');
export const PersistentVolumeClaims = namespaced<core.PersistentVolumeClaim>(
  'v1',
  'PersistentVolumeClaim',
  'persistentvolumeclaims',
);
export const VolumeAttachments = clusterWide<core.VolumeAttachment>(
  'storage.k8s.io/v1',
  'VolumeAttachment',
  'volumeattachments',
);
export const PodDisruptionBudgets = namespaced<core.PodDisruptionBudget>(
  'policy/v1',
  'PodDisruptionBudget',
  'poddisruptionbudgets',
);
