/** Honest mistakes and strangers' VMs, each of which makes something look abandoned that is in use. */
import { minute } from '../../../../kube/kinds/duration.ts';
import type { Machine } from '../../../../kube/kinds/machine.ts';
import { Machines } from '../../../../kube/kinds/resources.ts';
import { Label } from '../../../../kube/kinds/wire-keys.ts';
import { setLabel } from '../../../../kube/rules/metadata.ts';
import type { ApiServer } from '../../world/api-server.ts';
import { isAvailable, nameOf } from '../fleet.ts';
import type { Stage } from '../stage.ts';

/** Runs a flow on a cluster at rest that has so many machines, if one is to be had, and hands it one of them. */
function atRest(stage: Stage, least: number, flow: (machine: Machine) => Promise<unknown>): void {
  stage.begin('cluster', async () => {
    const { judge, dice } = stage;
    if (!(await stage.untilSettled(3 * minute)) || judge.now.machines.filter(isAvailable).length < least) return;
    await flow(dice.pick(judge.now.machines) as Machine);
  });
}

export const mistakes = {
  /** Another controller's VMs carry our tags. A few join our own cluster; a whole fleet runs elsewhere. */
  foreignFleet(stage) {
    const { judge, dice } = stage;
    const { cloud } = judge.world;
    const joins = dice.chance(0.5) ? judge.target : undefined;
    stage.tell("another controller's VMs show under our tags");
    for (let count = joins ? dice.between(1, 2) : dice.between(4, 6); count > 0; count--) {
      const vm = cloud.plantForeign(`theirs-${cloud.vms.length}`, { joins });
      judge.foreign.add(vm);
    }
  },

  /** Somebody frees a Machine of its finalizer and deletes it. Its VM goes on working. */
  stripMachine({ judge, dice }) {
    const machine = dice.pick(judge.now.machines.filter(isAvailable));
    if (!machine) return;
    judge.moved.add(machine.metadata.uid);
    judge.world.control.edit(Machines, machine.metadata, ({ metadata }) =>
      Object.assign(metadata, { finalizers: undefined }),
    );
    judge.world.control.delete(Machines, machine);
  },

  /** `kubectl get -o yaml`, a new name, and `kubectl apply`. A careful person also takes out what ties it to its set. */
  copyMachine: (stage) =>
    atRest(stage, 1, async ({ metadata: { namespace, labels, annotations, finalizers, ownerReferences }, spec }) => {
      const { judge, dice } = stage;
      const { control } = judge.world;
      const release = judge.keepVms();
      const ties = dice.chance(0.5) ? { labels, ownerReferences } : { labels: { [Label.node]: labels?.[Label.node] } };
      stage.tell('a Machine is copied');
      const metadata = { name: `copy-${judge.world.now()}`, namespace, annotations, finalizers, ...ties };
      const copy = control.create(Machines, { metadata, spec } as Machine);
      judge.moved.add(copy.metadata.uid);
      await stage.sleep(0, 5, 90, 300);
      control.delete(Machines, copy);
      await stage.untilSettled();
      release();
    }),

  wrongTarget: (stage) =>
    atRest(stage, 2, async () => {
      const { world, namespace, target, now } = stage.judge;
      stage.tell('the target Secret names an empty cluster');
      world.kubelets.userDataClusters.set(namespace, target as ApiServer);
      world.addTarget(namespace, world.servers.get('empty') ?? world.addServer('empty'));
      await stage.sleep(3, 30);
      stage.scaleTo(stage.dice.between(0, now.machines.length));
      await stage.sleep(30, 200, 400);
      world.addTarget(namespace, target as ApiServer);
      await stage.untilSettled();
      // A machine notes that its target comes from a Secret at its next pass, which nothing else would bring soon.
      world.flushRedis();
      await stage.sleep(60);
    }),

  /** The VM stays, by a forced deletion, unless its tags come back. */
  untagVm: (stage) =>
    atRest(stage, 1, async (machine) => {
      const { judge, dice } = stage;
      const { cloud, control } = judge.world;
      const [vm] = cloud.ledger.ofMachine(judge.namespace, nameOf(machine));
      if (!vm || judge.excused.has(vm.machine)) return;
      stage.tell('a VM loses its ownership tags');
      cloud.untagVm(vm);
      control.delete(Machines, machine);
      await stage.sleep(30, 150);
      if (dice.chance(0.5)) return cloud.ledger.untagged.delete(vm);
      // A copy names the same VM, and waits for the same label.
      const holders = control.view(Machines).filter(({ spec }) => spec?.providerID === machine.spec?.providerID);
      for (const { metadata } of holders) {
        judge.moved.add(metadata.uid);
        control.edit(Machines, metadata, (draft) => setLabel(draft, Label.forceDeletion, 'True'));
      }
    }),
} satisfies Record<string, (stage: Stage) => void>;
