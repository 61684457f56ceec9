import type { Extension, OperationType } from '../../kube/kinds/gardener.ts';
import type { Pass } from '../runtime/pass.ts';

/** What only the Extension's reconciler needs to know of the pool. */
export interface ExtensionOptions {
  /** The names of its drivers. */
  readonly providers: readonly string[];
  /** `serve`'s URL and the pool's token. Without them a shoot's Prometheus is given nothing to scrape. */
  readonly metrics: { readonly url: string; readonly token: string } | undefined;
}

export interface Scope {
  readonly pass: Pass;
  readonly options: ExtensionOptions;
  readonly namespace: string;
  readonly operation: OperationType;
  /** As it was read, with the request that this pass answers. */
  readonly requested: Extension;
  /** As last written. */
  extension: Extension;
}

/** Only an operator can put this right, so Gardener marks the shoot as failed and does not retry. */
export class Unservable extends Error {
  override readonly name = 'Unservable';
}
