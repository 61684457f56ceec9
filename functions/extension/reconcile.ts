/** A shoot's Extension. This is hand-over work, so it runs whether or not the namespace is ours to work in. */
import { isConflict } from '../../kube/client/errors.ts';
import { Extensions, type OperationType } from '../../kube/kinds/gardener.ts';
import { operationOf } from '../../kube/rules/extension.ts';
import type { Outcome } from '../../queue/ports.ts';
import { failed, gone, settled } from '../runtime/outcome.ts';
import type { Pass } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';
import { optIn } from './opt-in.ts';
import { migrate, remove } from './opt-out.ts';
import { type ExtensionOptions, type Scope, Unservable } from './scope.ts';
import { answer } from './status.ts';

const operations = {
  Create: optIn,
  Reconcile: optIn,
  Restore: optIn,
  Migrate: migrate,
  Delete: remove,
} satisfies Record<OperationType, (scope: Scope) => Promise<Outcome>>;

export async function reconcileExtension(pass: Pass, options: ExtensionOptions): Promise<Outcome> {
  const { scope: namespace, name } = pass.key;
  const extension = await pass.cluster.control.get(Extensions, { namespace, name });
  if (!extension) return gone;
  const operation = operationOf(extension);
  if (!operation) return settled;

  const scope: Scope = { pass, options, namespace, operation, requested: extension, extension };
  try {
    return await operations[operation](scope);
  } catch (error) {
    if (isConflict(error)) throw error;
    const { message: description } = error as Error;
    const codes = error instanceof Unservable ? ['ERR_CONFIGURATION_PROBLEM'] : undefined;
    await answer(scope, { state: 'Error', description, codes });
    return failed('extension-failed', description, retryDelay.short);
  }
}
