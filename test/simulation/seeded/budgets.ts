/** Three zones under disruption budgets that overlap, and what their owners do. */
import { minute } from '../../../kube/kinds/duration.ts';
import type { MachineDisruptionBudget } from '../../../kube/kinds/machine-disruption-budget.ts';
import { MachineDisruptionBudgets } from '../../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { setAnnotation } from '../../../kube/rules/metadata.ts';
import type { Dice } from '../world/dice.ts';
import { budgetOf, isAvailable, isLive, machinesOf, nameOf, sizeOf } from './fleet.ts';
import type { Stage } from './stage.ts';

export const zones = ['web', 'web-b', 'web-c'] as const;
const [a, b, c] = zones;

/** The last is a ring, in which each deployment could hold one turn and wait for the other. */
const layouts = [
  [zones],
  [zones, [b]],
  [
    [a, b],
    [b, c],
  ],
  [
    [a, b],
    [b, c],
    [c, a],
  ],
] as const;

/** All windows open together every twelve minutes at the latest, so that every rollout can end. */
export function pickBudgets(dice: Dice): MachineDisruptionBudget['spec'][] {
  return dice.pick<readonly (readonly string[])[]>(layouts).map((values) => ({
    selector: { matchExpressions: [{ key: 'name', operator: 'In', values: [...values] }] },
    maxDisrupted: dice.pick([1, 1, 2, '30%']),
    windows: dice.chance(0.3)
      ? [{ schedule: `*/${dice.pick([2, 4])} * * * *`, duration: dice.pick(['30s', '90s']) }]
      : undefined,
  }));
}

export const budgetActors = {
  updateAllZones(stage) {
    const className = stage.dice.pick(['small', 'medium', 'large']);
    for (const deployment of stage.deployments) stage.useClass(className, deployment);
  },

  limitAge: (stage) =>
    stage.begin('max-age', async () => {
      const deployment = stage.pickDeployment();
      const setAge = (age: string | undefined) =>
        stage.edit((draft) => setAnnotation(draft, OwnAnnotation.maxAge, age), deployment);
      stage.tell('a maximum age is set');
      setAge('3m');
      await stage.sleep(60, 240);
      setAge(undefined);
    }),

  /** The budget opens again only once the storm is over, and scaling and repair have been done in spite of it. */
  closeBudget: (stage) =>
    stage.begin('budget', async () => {
      const { judge, dice } = stage;
      const { control } = judge.world;
      const { metadata, spec } = dice.pick(
        control.list(MachineDisruptionBudgets, { namespace: judge.namespace }),
      ) as MachineDisruptionBudget;
      const set = (maxDisrupted: number | string) =>
        control.edit(MachineDisruptionBudgets, metadata, (draft) => Object.assign(draft.spec, { maxDisrupted }));
      const findUnserved = () =>
        judge.now.deployments.find((deployment) => {
          const live = machinesOf(judge.now, deployment).filter(isLive);
          return (
            !live.every(isAvailable) || live.length < sizeOf(deployment) || live.length > budgetOf(deployment).most
          );
        });
      stage.tell('a budget is closed');
      set(0);
      await judge.world.clock.sleep(stage.endsAt + minute - judge.world.now());
      const isServed = await stage.until(() => !findUnserved(), 60 * minute, 10_000);
      if (!isServed)
        judge.object(
          'a budget holds neither repair nor scaling',
          `${nameOf(findUnserved() ?? stage.deployment)} is not whole`,
        );
      set(spec.maxDisrupted);
    }),
} satisfies Record<string, (stage: Stage) => void>;
