/** A class carries our finalizer for as long as a machine uses it, since no VM can be deleted without its class. */
import { modify } from '../../kube/client/modify.ts';
import { hour } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { MachineClasses, Machines } from '../../kube/kinds/resources.ts';
import { Finalizer } from '../../kube/kinds/wire-keys.ts';
import { addFinalizer, hasFinalizer, removeFinalizer } from '../../kube/rules/metadata.ts';
import { oldestFirst } from '../../kube/rules/replication.ts';
import { isTransient } from '../../providers/errors.ts';
import { collectOrphans } from '../periodic/orphan-vms/collect.ts';
import { describeError } from '../runtime/cloud/failures.ts';
import { failed, gone, settled, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';

export const reconcileMachineClass: Reconcile = async (pass) => {
  const { key } = pass;
  const { control } = pass.cluster;
  const machineClass = await control.get(MachineClasses, { namespace: key.scope, name: key.name });
  if (!machineClass) return gone;
  if (await isInUse(pass, machineClass)) {
    await modify(control, MachineClasses, machineClass, (draft) => addFinalizer(draft, Finalizer.manager));
    return settled;
  }
  if (!hasFinalizer(machineClass, Finalizer.manager)) return settled;

  // Without the finalizer the class may go at any time, and with it the only way to find its stray VMs.
  const { failures, lookAgainAt } = await collectOrphans(pass, [machineClass]);
  const passing = failures.find(({ error }) => isTransient(error.code));
  if (passing) {
    const message = `The class is released once it has been swept for stray VMs, which failed: ${describeError(passing.error)}`;
    return failed('retry', message, retryDelay.short);
  }
  if (Number.isFinite(lookAgainAt)) {
    return waiting(
      'orphan-recheck',
      'The class is released once its VMs without a Machine are dealt with.',
      lookAgainAt,
    );
  }
  if (await isInUse(pass, machineClass)) return settled;
  if (failures[0]) {
    const message = `The class is released without a full sweep for stray VMs: ${describeError(failures[0].error)}`;
    await pass.events.warn(machineClass, 'SweepFailed', message);
  }
  const left = await modify(control, MachineClasses, machineClass, (draft) =>
    removeFinalizer(draft, Finalizer.manager),
  );
  return left && (!left.metadata.deletionTimestamp || left.metadata.finalizers?.length) ? settled : gone;
};

/** Every deleted machine raises the question, so the user that was found last time is tried before a list. */
async function isInUse({ cluster, notes }: Pass, { metadata }: MachineClass): Promise<boolean> {
  const { namespace, uid } = metadata;
  const isUser = (machine: Machine | undefined): boolean =>
    machine?.spec?.class?.kind === MachineClasses.kind && machine.spec.class.name === metadata.name;
  const note = `class-user/${uid}`;
  const name = await notes.get(note);
  if (name && isUser(await cluster.control.get(Machines, { namespace, name }))) return true;

  // Among equals, a scale-down takes the youngest last.
  let last: Machine | undefined;
  for await (const machine of cluster.control.scan(Machines, { namespace }))
    if (isUser(machine) && (!last || oldestFirst(last, machine) < 0)) last = machine;
  if (last) await notes.set(note, last.metadata.name, hour);
  else if (name) await notes.remove(note);
  return last !== undefined;
}
