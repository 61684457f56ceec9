/** The parts of Gardener's API that we read and write. */
import type { NamespacedObject } from './meta.ts';
import type { Resource } from './resources.ts';

export const extensionType = 'millwright';

export const GardenerLabel = {
  /** On a Namespace; a shoot's has the value `shoot`. */
  role: 'gardener.cloud/role',
  /** On the Namespace of a shoot that has opted in, with the value `true`. */
  optedIn: `extensions.gardener.cloud/${extensionType}`,
} as const;

export interface Extension extends NamespacedObject {
  spec?: { type?: string };
}

export const Extensions: Resource<Extension> = {
  apiVersion: 'extensions.gardener.cloud/v1alpha1',
  kind: 'Extension',
  plural: 'extensions',
  namespaced: true,
};
