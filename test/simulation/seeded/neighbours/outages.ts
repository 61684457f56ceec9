/** Nodes that go silent, with VMs that run and with VMs that do not. */
import type { VirtualVm } from '../../../../providers/virtual/ledger.ts';
import type { Stage } from '../stage.ts';

function workingVms({ judge: { world, namespace } }: Stage): VirtualVm[] {
  return world.cloud.ledger
    .ofNamespace(namespace)
    .filter((vm) => !world.kubelets.isSilent(vm) && world.kubelets.nodeOf(vm));
}

export const outages = {
  zoneOutage: (stage) =>
    stage.begin('network', async () => {
      const { kubelets } = stage.judge.world;
      const share = stage.dice.pick([0.7, 1]);
      const cutOff = workingVms(stage).filter(() => stage.dice.chance(share));
      if (cutOff.length > 1) stage.tell('a zone is cut off');
      for (const vm of cutOff) kubelets.silence(vm);
      await stage.sleep(60, 150, 300);
      for (const vm of cutOff.filter((each) => !stage.judge.world.cloud.isDown(each))) {
        kubelets.revive(vm);
        await stage.sleep(0, 0, 10);
      }
    }),

  loseVm(stage) {
    const { judge, dice } = stage;
    const vm = dice.pick(workingVms(stage));
    if (!vm) return;
    stage.tell('the cloud ends a VM');
    // If no Machine has recorded the VM, nothing ties its Node to one any more.
    if (!judge.now.machines.some(({ spec }) => spec?.providerID === vm.providerID)) judge.excused.add(vm.machine);
    if (dice.chance(0.4)) judge.world.cloud.stopVm(vm);
    else judge.world.cloud.terminateVm(vm, { isShown: dice.chance(0.5) });
  },
} satisfies Record<string, (stage: Stage) => void>;
