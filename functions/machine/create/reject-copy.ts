import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../../kube/rules/key.ts';
import { isBeingCreated, isRestored } from '../../../kube/rules/machine-state.ts';
import { setAnnotation } from '../../../kube/rules/metadata.ts';
import { settled } from '../../runtime/outcome.ts';
import { readNamedNode } from '../node/own-node.ts';
import { findRival } from '../node/rivals.ts';
import { UnmetPrecondition } from '../preconditions.ts';
import type { Progress } from '../scope.ts';
import { report } from '../status.ts';
import type { Creation } from './create-vm.ts';

/**
 * A Machine made from another's YAML looks restored. It fails at once, so that its set gives it up and not a working
 * machine. A copy in another namespace waits instead, since the original may be about to go, as in a move.
 */
export async function rejectCopy({ scope }: Creation): Promise<Progress | undefined> {
  const { pass, machine } = scope;
  if (!isRestored(machine) || !isBeingCreated(machine)) return;
  const rival = await findRival(scope, await readNamedNode(scope));
  if (rival?.claims !== 'vm') return;

  // Reading the Node took its events away from the owner, whose pass takes them back.
  await pass.wake(keyOf(rival.machine));
  const { namespace, name } = rival.machine.metadata;
  const description = `The VM ${machine.spec?.providerID} belongs to Machine ${namespace}/${name}. Deleting this Machine leaves the VM and its Node alone.`;
  if (namespace !== machine.metadata.namespace) throw new UnmetPrecondition('vm-taken', description);
  await scope.edit((draft) => setAnnotation(draft, OwnAnnotation.restored, undefined));
  scope.stage(report('Failed', { type: 'Create', state: 'Failed', description }, pass.clock.now()));
  await scope.save();
  await pass.events.warn(machine, 'VmTaken', description);
  return settled;
}
