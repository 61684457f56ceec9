/** The parts of Gardener's API that we read and write. */
import type { NamespacedObject } from './meta.ts';
import type { Resource } from './resources.ts';

export const extensionType = 'millwright';
export const extensionFinalizer = `extensions.gardener.cloud/${extensionType}`;

export const GardenerLabel = {
  /** On a Namespace; a shoot's has the value `shoot`. */
  role: 'gardener.cloud/role',
  /** On the Namespace of a shoot that has opted in, with the value `true`. */
  optedIn: `extensions.gardener.cloud/${extensionType}`,
  /** On a shoot's Namespace: its cloud, in lower case. */
  provider: 'shoot.gardener.cloud/provider',
} as const;

export const GardenerAnnotation = {
  /** On an Extension: `reconcile`, `migrate`, `restore` or `wait-for-state`. It is removed once that is done. */
  operation: 'gardener.cloud/operation',
  /** On an Extension: when gardenlet asked. */
  timestamp: 'gardener.cloud/timestamp',
} as const;

export type OperationType = 'Create' | 'Reconcile' | 'Restore' | 'Migrate' | 'Delete';

export interface LastOperation {
  type: OperationType;
  state: 'Processing' | 'Succeeded' | 'Error';
  description: string;
  progress: number;
  lastUpdateTime: string;
}

export interface Extension extends NamespacedObject {
  spec?: { type?: string };
  status?: {
    observedGeneration?: number | undefined;
    lastOperation?: LastOperation;
    lastError?: { description: string; codes?: string[] | undefined; lastUpdateTime?: string } | undefined;
  };
}

export const Extensions: Resource<Extension> = {
  apiVersion: 'extensions.gardener.cloud/v1alpha1',
  kind: 'Extension',
  plural: 'extensions',
  namespaced: true,
};

export interface ScrapeConfig extends NamespacedObject {
  spec?: object;
}

/** The Prometheus operator's kind, from which each shoot's Prometheus is configured. */
export const ScrapeConfigs: Resource<ScrapeConfig> = {
  apiVersion: 'monitoring.coreos.com/v1alpha1',
  kind: 'ScrapeConfig',
  plural: 'scrapeconfigs',
  namespaced: true,
};
