/** The ways in which people and programs switch a controller off, and on again. */
import { Deployments, Leases, Machines, Namespaces } from '../../../../kube/kinds/resources.ts';
import { OwnAnnotation, upstreamDeploymentName } from '../../../../kube/kinds/wire-keys.ts';
import { setAnnotation } from '../../../../kube/rules/metadata.ts';
import { anUpstreamDeployment, anUpstreamLease, aPlaceholder } from '../../../support/builders.ts';
import { isLive } from '../fleet.ts';
import type { Stage } from '../stage.ts';

export function setReplicas({ judge: { world, namespace } }: Stage, replicas: number): void {
  world.control.edit(Deployments, { namespace, name: upstreamDeploymentName }, ({ spec }) =>
    Object.assign(spec ?? {}, { replicas }),
  );
}

/** A Node that fails just before the switch leaves a worker with a recent reading of it, and a timeout running. */
async function stir(stage: Stage): Promise<void> {
  const { world, now, namespace } = stage.judge;
  const vm = stage.dice.pick(world.cloud.ledger.ofNamespace(namespace));
  if (!vm || world.kubelets.isSilent(vm) || now.nodes.length === 0 || stage.dice.chance(0.5)) return;
  world.setCondition(vm.nodeName, 'Ready', 'False', namespace);
  await stage.sleep(0.5, 1);
}

/** A deletion that is asked for just after the switch shows whether an old reading of it is trusted. */
function tempt({ judge, dice }: Stage): void {
  const machine = dice.pick(judge.now.machines.filter(isLive));
  if (machine && dice.chance(0.4)) judge.world.control.delete(Machines, machine);
}

export const switches = {
  watchdogStop: (stage) =>
    stage.begin('Deployment', async () => {
      await stir(stage);
      stage.tell('the watchdog stops the controller');
      setReplicas(stage, 0);
      tempt(stage);
      await stage.sleep(1, 20, 150, 300);
      setReplicas(stage, 1);
    }),

  pauseNamespace: (stage) =>
    stage.begin('pause', async () => {
      const { world, namespace: name } = stage.judge;
      const setPause = (reason: string | undefined) =>
        world.control.edit(Namespaces, { name }, (draft) => setAnnotation(draft, OwnAnnotation.paused, reason));
      await stir(stage);
      stage.tell('an operator pauses the namespace');
      setPause(stage.dice.pick(['maintenance', '']));
      tempt(stage);
      await stage.sleep(1, 20);
      if (stage.dice.chance(0.5)) world.flushRedis();
      await stage.sleep(0, 150, 300);
      setPause(undefined);
    }),

  /** It may run without leader election, be scaled to zero or be down. Its pods and its Lease outlast the take-over. */
  upstreamReturns: (stage) =>
    stage.begin('Deployment', async () => {
      const { judge, dice } = stage;
      const { control } = judge.world;
      const metadata = { namespace: judge.namespace };
      const become = ({ spec, metadata }, status) =>
        control.edit(Deployments, metadata, (draft) => Object.assign(draft, { spec, status }));
      const renewsLease = dice.chance(0.6);
      const run = async (rounds: number): Promise<void> => {
        for (let round = 0; round < rounds; round++) {
          const lease = anUpstreamLease(judge.world.now(), { metadata });
          const renew = () =>
            control.edit(Leases, lease.metadata, (draft) => Object.assign(draft, { spec: lease.spec }));
          if (renewsLease && !renew()) control.create(Leases, lease);
          await stage.sleep(10);
        }
      };
      await stir(stage);
      stage.tell('upstream returns');
      become(anUpstreamDeployment({ metadata }), { replicas: 1, updatedReplicas: 1 });
      tempt(stage);
      await run(dice.between(1, 6));
      if (dice.chance(0.3)) setReplicas(stage, 0);
      await stage.sleep(0, 0, 150);
      become(aPlaceholder({ metadata }), { replicas: 2, updatedReplicas: 1 });
      await run(dice.between(0, 3));
      become(aPlaceholder({ metadata }), { replicas: 1, updatedReplicas: 1 });
      tempt(stage);
    }),
} satisfies Record<string, (stage: Stage) => void>;
