/** The pass of a Node that no Machine follows. A Node that has a machine is tended by that machine's pass. */
import type { KubeApi } from '../../kube/client/api.ts';
import { modify } from '../../kube/client/modify.ts';
import type { Node } from '../../kube/kinds/core.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Nodes } from '../../kube/kinds/resources.ts';
import { Annotation, Finalizer, Label } from '../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../kube/rules/key.ts';
import { instanceOf, nodeNameOf } from '../../kube/rules/machine-state.ts';
import { hasFinalizer, labelOf, removeFinalizer, setAnnotation } from '../../kube/rules/metadata.ts';
import { followerNote } from '../../kube/rules/routing.ts';
import { isLabelValue } from '../../kube/rules/selector.ts';
import { machinesAnywhere } from '../runtime/machines-anywhere.ts';
import { gone } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import { isMarkedUnmanaged, isOld } from './unclaimed.ts';

/** It keeps no schedule: events, the poll and the sweep each wake a Node that needs it. */
export const reconcileNode: Reconcile = async (pass) => {
  const { target } = pass.cluster;
  const node = await target?.get(Nodes, { name: pass.key.name });
  if (!target || !node) return gone;

  const owners = await pass.ownersOf(node.metadata.name);
  if (owners.length === 1) {
    await modify(target, Nodes, node, (draft) => setAnnotation(draft, Annotation.notManaged, undefined));
  }
  for (const machine of owners) await pass.wake(keyOf(machine));
  if (owners.length === 0) await letGo(pass, target, node);
  return gone;
};

async function letGo(pass: Pass, target: KubeApi, node: Node): Promise<void> {
  const old = isOld(node, pass.clock.now(), pass.settings);
  const held = hasFinalizer(node, Finalizer.node);
  if (!held && (!old || isMarkedUnmanaged(node))) return;
  if (await isClaimedBeyondOurSight(pass, node)) return;

  if (held && !isMarkedUnmanaged(node) && (await hasLostItsMachine(pass, node, old))) {
    // The finalizer goes last, since it is what brings another pass here if this one dies.
    const deleted = await target.delete(Nodes, node);
    if (deleted) await modify(target, Nodes, deleted, (draft) => removeFinalizer(draft, Finalizer.node));
    pass.log.info({}, 'deleted a Node whose Machine is gone');
  } else if (old || isMarkedUnmanaged(node)) {
    await modify(target, Nodes, node, (draft) => {
      removeFinalizer(draft, Finalizer.node);
      if (!isMarkedUnmanaged(draft)) setAnnotation(draft, Annotation.notManaged, '1');
    });
  }
}

async function isClaimedBeyondOurSight(pass: Pass, { metadata }: Node): Promise<boolean> {
  const served = pass.settings.namespaces;
  if (!served || !isLabelValue(metadata.name)) return false;
  const machines = await machinesAnywhere(pass, { labelSelector: `${Label.node}=${metadata.name}` });
  return machines.some((machine) => !served.includes(machine.metadata.namespace));
}

/**
 * An old Node that we never saw with a machine may be another control cluster's, as during a migration. A machine
 * that has only lost its label, or been pointed at another Node or cluster, is still there. Neither Node is deleted.
 */
async function hasLostItsMachine(pass: Pass, node: Node, old: boolean): Promise<boolean> {
  if (old && !(await pass.notes.get(followerNote(pass.cluster.target?.id ?? 'none', node.metadata.name)))) return false;
  const name = labelOf(node, Label.machineName);
  const namesakes = name ? await machinesAnywhere(pass, { fieldSelector: `metadata.name=${name}` }) : [];
  const instance = instanceOf(node.spec?.providerID);
  const runsOnItsVm = ({ spec }: Machine): boolean =>
    instance !== undefined && instanceOf(spec?.providerID) === instance;
  return namesakes.every((machine) => nodeNameOf(machine) && !runsOnItsVm(machine));
}
