/** The beginning and the end of an owner's life, the same for a set as for a deployment. */
import { modify, modifyAsRead } from '../../kube/client/modify.ts';
import type { Resource } from '../../kube/kinds/resources.ts';
import { Finalizer } from '../../kube/kinds/wire-keys.ts';
import { addFinalizer, hasFinalizer, removeFinalizer } from '../../kube/rules/metadata.ts';
import { describeProblems, problemsOf } from '../../kube/rules/validation.ts';
import type { Outcome, Waiting } from '../../queue/ports.ts';
import { gone, settled, waiting } from '../runtime/outcome.ts';
import type { Pass } from '../runtime/pass.ts';
import type { Owner } from './ownership.ts';

/** Undefined for a valid object. */
export async function refuseInvalid(pass: Pass, owner: Owner): Promise<Waiting | undefined> {
  const problems = problemsOf(owner);
  if (problems.length === 0) return undefined;
  return skipInvalid(pass, owner, 'ValidationFailed', describeProblems(problems));
}

/** Warns once, and not again at every pass that finds the same fault. */
export async function skipInvalid(pass: Pass, owner: Owner, reason: string, fault: string): Promise<Waiting> {
  const message = `The ${owner.kind} is left alone until this is corrected: ${fault}`;
  if (pass.previous?.message !== message) {
    pass.log.warn({ fault }, 'skipping an invalid object');
    await pass.events.warn(owner, reason, fault);
  }
  return waiting('invalid', message, pass.clock.now() + pass.settings.minResyncPeriod);
}

export function ensureFinalizer<O extends Owner>(pass: Pass, resource: Resource<O>, owner: O): Promise<O> {
  return modifyAsRead(pass.cluster.control, resource, owner, (draft) => addFinalizer(draft, Finalizer.manager));
}

/** Whether a deleted owner's children are ours to delete. `kubectl delete --cascade=orphan` adds the other finalizer. */
export function cascades(owner: Owner): boolean {
  return hasFinalizer(owner, Finalizer.manager) && !hasFinalizer(owner, 'orphan');
}

export async function releaseFinalizer<O extends Owner>(pass: Pass, resource: Resource<O>, owner: O): Promise<Outcome> {
  const after = await modify(pass.cluster.control, resource, owner, (draft) =>
    removeFinalizer(draft, Finalizer.manager),
  );
  return after?.metadata.finalizers?.length ? settled : gone;
}
