import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import type { Failed, Settled, Waiting } from '../../../queue/ports.ts';

export interface PreservationScope {
  readonly machine: Machine;
  /** Undefined only when the machine has no Node of its own, never because a read failed. */
  readonly node: Node | undefined;
}

/** Both objects as they now stand. */
export interface Applied extends PreservationScope {
  /** Waiting while the Node is being drained. */
  readonly outcome: Settled | Waiting | Failed;
}
