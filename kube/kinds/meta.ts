/** What every Kubernetes object has. Times are strings, as on the wire. */

export type Labels = Record<string, string>;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface ObjectMeta {
  name: string;
  namespace?: string;
  generateName?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

export interface NamespacedObject extends KubeObject {
  metadata: ObjectMeta & { namespace: string };
}

/** An object as its author writes it, before the API server has stamped it. */
export type Draft<T extends KubeObject> = Omit<T, keyof KubeObject> & { metadata: Partial<ObjectMeta> };

/** Names an object. Any object's `metadata` will do. */
export interface Ref {
  readonly namespace?: string | undefined;
  readonly name: string;
}
