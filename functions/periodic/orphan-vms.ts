/** The sweep of one namespace: VMs without a Machine are deleted, and Nodes without one get a pass of their own. */
import { KubeError } from '../../kube/client/errors.ts';
import { second } from '../../kube/kinds/duration.ts';
import { MachineClasses, Machines, Nodes } from '../../kube/kinds/resources.ts';
import { keyFor, parseKey } from '../../kube/rules/key.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import { followerNote } from '../../kube/rules/routing.ts';
import { Deferred, isTransient } from '../../providers/errors.ts';
import type { Failed, Waiting } from '../../queue/ports.ts';
import { collectOrphans } from '../cloud/orphans.ts';
import { needsPass } from '../node/unclaimed.ts';
import { failed, soonest, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile, TargetApi } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';

export const sweepOrphanVms: Reconcile = async (pass) => {
  const { clock, settings } = pass;
  const { target } = pass.cluster;
  const judged = new Set<string>();
  const troubles: (Failed | Waiting)[] = [];
  const carryOn = (error: unknown): void => {
    if (error instanceof Deferred) troubles.push(waiting('rate-limit', error.message, clock.now() + error.waitMs));
    else if (error instanceof KubeError) troubles.push(failed('api-error', error.message, retryDelay.short));
    else throw error;
  };

  for (const machineClass of await pass.cluster.control.list(MachineClasses, { namespace: pass.key.scope })) {
    try {
      const passing = (await collectOrphans(pass, machineClass, judged)).find(({ code }) => isTransient(code));
      if (!passing) continue;
      const message = `MachineClass ${machineClass.metadata.name} could not be swept: ${passing.message}`;
      troubles.push(failed('retry', message, retryDelay.medium));
    } catch (error) {
      carryOn(error);
    }
  }
  if (target) await wakeOddNodes(pass, target).catch(carryOn);

  const nextAt = clock.now() + Math.max(settings.machineSafetyOrphanVmsPeriod, second);
  return soonest(clock.now(), [waiting('orphan-sweep', 'Looks for VMs that have no Machine.', nextAt), ...troubles]);
};

/** Only a guess, from this namespace alone. A Node's own pass asks all that share the target. */
async function wakeOddNodes(pass: Pass, target: TargetApi): Promise<void> {
  const claimed = new Set<string | undefined>();
  for await (const machine of pass.cluster.control.scan(Machines, { namespace: pass.key.scope, metadataOnly: true })) {
    claimed.add(nodeNameOf(machine));
  }
  const odd: string[] = [];
  for await (const node of target.scan(Nodes, { metadataOnly: true })) {
    const { name } = node.metadata;
    if (needsPass(node, claimed.has(name), pass.clock.now(), pass.settings)) odd.push(name);
  }
  if (odd.length === 0) return;

  // Nodes that a neighbour's machines follow are for that neighbour's sweep.
  const followers = await pass.notes.getMany(odd.map((name) => followerNote(target.id, name)));
  const ours = odd.filter((_, index) => (parseKey(followers[index] ?? '') ?? pass.key).scope === pass.key.scope);
  await Promise.all(ours.map((name) => pass.wake(keyFor('Node', target.id, name))));
}
