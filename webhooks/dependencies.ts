import type { MachineClass } from '../kube/kinds/machine-class.ts';
import type { Problem } from '../kube/rules/validation.ts';
import type { Log, Notes, Waker } from '../queue/ports.ts';

/** What a host hands the webhooks. */
export interface WebhookDependencies {
  /** Opens every route. */
  readonly token: string;
  /** Opens only the routes that take events, and may be given in their path. */
  readonly sinkToken: string | undefined;
  readonly log: Log;
  readonly waker: Waker;
  readonly notes: Pick<Notes, 'getMany'>;
  /** The most replicas that admission lets in; 0 is no limit. */
  readonly maxMachines: number;
  serves(namespace: string): boolean;
  reviewClass(machineClass: MachineClass): { problems: Problem[]; warnings: string[] };
}
