import type { KubeApi } from '../../../kube/client/api.ts';
import type { PersistentVolumeSpec } from '../../../kube/kinds/core.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { Circumstances, Terms } from './policy.ts';

/** Asks the machine's driver. A `DriverError` leaves the volumes untracked; `Deferred` makes their pod wait. */
export type VolumeIds = (volumes: readonly PersistentVolumeSpec[]) => Promise<readonly string[]>;

export interface DrainRequest extends Circumstances {
  readonly nodeName: string;
  readonly volumeIds: VolumeIds;
  /** For a deletion: whether the machine was `Failed` before, which the Node's `Terminating` condition tells. */
  readonly wasFailed?: boolean;
}

/** One pass of one drain. */
export interface Drain extends DrainRequest {
  readonly pass: Pass;
  readonly target: KubeApi;
  readonly terms: Terms;
}
