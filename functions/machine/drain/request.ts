import type { KubeApi } from '../../../kube/client/api.ts';
import type { Pod } from '../../../kube/kinds/core.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { MachineScope } from '../scope.ts';
import type { Circumstances, DrainPolicy } from './policy.ts';

/** One pass of one drain. */
export interface Drain extends Circumstances {
  readonly scope: MachineScope;
  readonly pass: Pass;
  readonly target: KubeApi;
  readonly nodeName: string;
  readonly policy: DrainPolicy;
  /** The pods that this drain leaves on the Node. */
  readonly staying: readonly Pod[];
}
