/** The marks that a machine carries from its first pass on. */

import type { Edit } from '../../kube/client/modify.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { isRestored } from '../../kube/rules/machine-state.ts';
import { addFinalizer, annotationOf, hasFinalizer, setAnnotation } from '../../kube/rules/metadata.ts';
import type { Pass } from '../runtime/pass.ts';
import type { MachineScope } from './scope.ts';

/** Notes that the machine's Node is to be sought in the namespace's own target, and nowhere else. */
export function markTarget(pass: Pass, machine: Machine): void {
  if (pass.cluster.target?.isFromSecret) setAnnotation(machine, OwnAnnotation.ownTarget, 'true');
}

function lacksTargetMark({ pass, machine }: MachineScope): boolean {
  return pass.cluster.target?.isFromSecret === true && annotationOf(machine, OwnAnnotation.ownTarget) === undefined;
}

/** Secrets are not watched, so ask for the pass that puts our finalizer on the target Secret. */
export async function protectTargetSecret(scope: MachineScope): Promise<undefined> {
  if (lacksTargetMark(scope)) await scope.pass.wake(periodicKey('Secrets', scope.pass.key.scope), second);
}

/** A phase would hide that the machine was restored, so this is noted before it gets one. */
export function markRestored(machine: Machine): void {
  if (isRestored(machine)) setAnnotation(machine, OwnAnnotation.restored, machine.metadata.uid);
}

/** A set gives its machines the finalizer, and creation marks the target, so this seldom writes. */
export async function claimMachine(scope: MachineScope): Promise<undefined> {
  if (!lacksTargetMark(scope) && hasFinalizer(scope.machine, Finalizer.manager)) return;
  await claim(scope);
}

/** `alongside` goes into the same write. */
export async function claim(scope: MachineScope, alongside?: Edit<Machine>): Promise<void> {
  const { pass, machine } = scope;
  // A migration stops us and takes the finalizer off at once. Putting it back would turn the move into a deletion.
  if (!hasFinalizer(machine, Finalizer.manager)) await pass.confirm('delete');
  await scope.edit((draft) => {
    addFinalizer(draft, Finalizer.manager);
    markTarget(pass, draft);
    alongside?.(draft);
  });
}
