/** The parts of Kubernetes' own kinds that we read. Objects keep their other fields when we write them back. */
import type { LabelSelector } from './fields.ts';
import type { Address, Condition, NodeCondition, NodeSpec } from './machine.ts';
import type { Capacity } from './machine-class.ts';
import type { KubeObject, Labels, NamespacedObject } from './meta.ts';

export interface Node extends KubeObject {
  spec?: NodeSpec;
  status?: {
    conditions?: NodeCondition[];
    capacity?: Capacity;
    addresses?: Address[];
    volumesAttached?: { name: string; devicePath?: string }[];
    volumesInUse?: string[];
  };
}

export interface Pod extends NamespacedObject {
  spec?: {
    nodeName?: string;
    priority?: number;
    tolerations?: { key?: string; operator?: string; value?: string; effect?: string }[];
    terminationGracePeriodSeconds?: number;
    volumes?: { name: string; persistentVolumeClaim?: { claimName: string }; emptyDir?: object }[];
  };
  status?: { phase?: string; conditions?: Condition[] };
}

export interface Secret extends NamespacedObject {
  type?: string;
  /** Values are base64. */
  data?: Record<string, string>;
}

export interface Lease extends NamespacedObject {
  spec?: { holderIdentity?: string; renewTime?: string; acquireTime?: string; leaseDurationSeconds?: number };
}

export interface Deployment extends NamespacedObject {
  spec?: {
    replicas?: number;
    selector?: LabelSelector;
    strategy?: object;
    template?: { metadata?: { labels?: Labels; annotations?: Labels }; spec?: Record<string, unknown> };
  };
  status?: { observedGeneration?: number; replicas?: number; updatedReplicas?: number; readyReplicas?: number };
}

export interface Event extends NamespacedObject {
  involvedObject: { apiVersion: string; kind: string; namespace?: string; name: string; uid: string };
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  source?: { component: string };
  firstTimestamp?: string;
  lastTimestamp?: string;
  count?: number;
}

export interface PersistentVolumeSpec {
  csi?: { driver: string; volumeHandle: string; volumeAttributes?: Record<string, string> };
  awsElasticBlockStore?: { volumeID: string };
  gcePersistentDisk?: { pdName?: string };
  [source: string]: unknown;
}

export interface PersistentVolume extends KubeObject {
  spec?: PersistentVolumeSpec;
}

export interface PersistentVolumeClaim extends NamespacedObject {
  spec?: { volumeName?: string };
}

export interface VolumeAttachment extends KubeObject {
  spec: { attacher: string; nodeName: string; source: { persistentVolumeName?: string } };
  status?: { attached?: boolean };
}

export interface PodDisruptionBudget extends NamespacedObject {
  spec?: { selector?: LabelSelector; minAvailable?: number | string; maxUnavailable?: number | string };
  status?: {
    observedGeneration?: number;
    disruptionsAllowed?: number;
    conditions?: { type: string; lastTransitionTime?: string }[];
    currentHealthy?: number;
    desiredHealthy?: number;
    expectedPods?: number;
    disruptedPods?: Record<string, string>;
  };
}
