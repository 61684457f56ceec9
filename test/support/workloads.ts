/** What a drain meets on a Node, besides pods. A real API server resets each status on create. */
import { merged } from './builders.ts';

/** Guards the pods labelled `app: <name>`, and allows no disruption while one of them is unhealthy. */
export function aBudget(name, overrides = {}) {
  const budget = {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { name, namespace: 'default' },
    spec: { minAvailable: 1, selector: { matchLabels: { app: name } } },
    status: { observedGeneration: 1, expectedPods: 2, currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0 },
  };
  return merged(budget, overrides);
}

/** Overrides for a budget that allows no disruption although every pod is healthy. */
export const hopelessBudget = { status: { expectedPods: 1 } };

const storage = { storage: '1Gi' };
const accessModes = ['ReadWriteOnce'];

/** A volume of the virtual cloud, with the id `id-<name>`. */
export function aVolume(name, volumeAttributes = {}) {
  const csi = { driver: 'virtual', volumeHandle: `id-${name}`, volumeAttributes };
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name },
    spec: { csi, capacity: storage, accessModes },
  };
}

/** A claim on the volume of the same name. */
export function aClaim(name, namespace = 'default') {
  const spec = { volumeName: name, accessModes, resources: { requests: storage } };
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name, namespace }, spec };
}

/** The value of a pod's `spec.volumes`. */
export const claiming = (claimName) => [{ name: 'data', persistentVolumeClaim: { claimName } }];

export function anAttachment(volume, nodeName, attached = true) {
  return {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'VolumeAttachment',
    metadata: { name: `${volume}-on-${nodeName}` },
    spec: { attacher: 'virtual', nodeName, source: { persistentVolumeName: volume } },
    status: { attached },
  };
}
