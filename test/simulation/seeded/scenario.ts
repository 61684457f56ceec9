import { minute, second } from '../../../kube/kinds/duration.ts';
import { aMachineClass, aMachineDeployment, aSecret, secretData, userData } from '../../support/builders.ts';
import type { Dice } from '../world/dice.ts';
import type { WorldOptions } from '../world.ts';
import { type actors, classNames } from './actors.ts';
import { faults } from './faults.ts';
import { credentialOf } from './invariants/isolation.ts';
import { callSlack } from './invariants/vms.ts';

type Actor = keyof typeof actors;
type Fault = keyof typeof faults;

interface Story {
  readonly actors: readonly [Actor, ...Actor[]];
  readonly strategy?: 'Recreate' | 'InPlaceUpdate';
  /** The share of VMs that never join. */
  readonly duds?: number;
  readonly preserves?: boolean;
  readonly needsNoNodes?: boolean;
}

const rolling = ['changeTemplate', 'changeTemplate', 'scale', 'pause', 'rollBack', 'changeNodeLabel'] as const;
const breaking = ['sicken', 'sicken', 'sickenAll', 'heal', 'deleteMachine', 'deleteNode', 'schedulePod'] as const;
const preserving = ['sicken', 'sicken', 'sickenAll', 'heal', 'askForPreservation', 'changePreserveLimit'] as const;

export const stories = {
  scaling: { actors: ['scale', 'scale', 'deleteMachine', 'plantOrphanVm', 'schedulePod'], needsNoNodes: true },
  namesakes: { actors: ['recreateMachine', 'recreateMachine', 'recreateDeployment'], needsNoNodes: true },
  'calm rollout': { actors: ['changeTemplate', 'changeTemplate', 'schedulePod'], needsNoNodes: true },
  'rough rollout': { actors: [...rolling, 'sicken', 'heal', 'deleteMachine'], duds: 0.1 },
  recreate: { actors: rolling, strategy: 'Recreate' },
  'in place': { actors: ['changeTemplate', 'changeTemplate', 'scale', 'schedulePod'], strategy: 'InPlaceUpdate' },
  repair: { actors: breaking, duds: 0.2 },
  preservation: { actors: [...preserving, 'schedulePod'], duds: 0.2, preserves: true },
  autoscaler: { actors: ['removeByName', 'removeByName', 'sicken'], duds: 0.4 },
  everything: {
    actors: [...rolling, ...breaking, ...preserving, 'removeByName', 'scaleUp'],
    duds: 0.1,
    preserves: true,
  },
} satisfies Record<string, Story>;

/** Short, so that a few virtual minutes see them all pass. The resync stays long, or it would hide a lost wake-up. */
const settings = {
  namespaces: undefined,
  machineCreationTimeout: 4 * minute,
  machineHealthTimeout: minute,
  machineDrainTimeout: 2 * minute,
  machineInplaceUpdateTimeout: 5 * minute,
  machinePreserveTimeout: 5 * minute,
  machineSafetyOrphanVmsPeriod: 5 * minute,
  resourceExhaustedRetry: minute,
};

export type Scenario = ReturnType<typeof pickScenario>;

/** Each scenario has only some of the faults: with all of them at once, little would ever get far enough to go wrong. */
export function pickScenario(dice: Dice) {
  const name = dice.pick(Object.keys(stories)) as keyof typeof stories;
  const story: Story = stories[name];
  const faultRate = dice.pick([0.1, 0.25, 0.5]);
  const [maxSurge, maxUnavailable] = dice.pick<readonly [number | string, number | string]>([
    [1, 0],
    [0, 1],
    [1, 1],
    [2, 0],
    ['30%', '30%'],
    [0, 0],
  ]);
  const strategy = {
    RollingUpdate: { type: 'RollingUpdate', rollingUpdate: { maxSurge, maxUnavailable } },
    InPlaceUpdate: { type: 'InPlaceUpdate', inPlaceUpdate: { maxSurge, maxUnavailable, orchestrationType: 'Auto' } },
    Recreate: { type: 'Recreate' },
  }[story.strategy ?? 'RollingUpdate'];
  return {
    name,
    story,
    faults: (Object.keys(faults) as Fault[]).filter(() => dice.chance(faultRate)),
    world: {
      settings,
      workers: dice.pick([2, 4, 8]),
      events: dice.chance(0.85),
      target: story.needsNoNodes && dice.chance(0.15) ? 'none' : dice.pick(['control', 'separate']),
    } satisfies WorldOptions,
    /** A second cluster with the same names. A broken one's target never answers. */
    neighbour: dice.chance(0.1) ? dice.pick(['busy', 'broken']) : undefined,
    longestLatencyMs: dice.pick([2, 20, 150]),
    providerSpec: {
      callSlack: `${callSlack + second}ms`,
      idempotent: dice.chance(0.5),
      createDelay: dice.pick(['0s', '2s', '25s']),
      readLag: dice.pick(['0s', '0s', '5s', '30s']),
      joinDelay: dice.pick(['0s', '10s', '50s']),
      showEarly: dice.chance(0.3),
      needsInitialize: dice.chance(0.3),
      nodeNamePrefix: dice.pick(['', 'node-']),
    },
    spec: {
      replicas: dice.between(1, 4),
      strategy: { rollingUpdate: undefined, ...strategy },
      autoPreserveFailedMachineMax: story.preserves ? dice.between(0, 2) : undefined,
      revisionHistoryLimit: dice.pick([undefined, 0, 1]),
    },
  };
}

export function objectsOf({ providerSpec, spec }: Scenario, namespace: string) {
  const metadata = { namespace };
  return {
    secret: aSecret(undefined, { metadata, data: secretData({ userData, credential: credentialOf(namespace) }) }),
    classes: classNames.map((name) => aMachineClass(name, { metadata, providerSpec })),
    deployment: aMachineDeployment('web', { metadata, spec }),
  };
}
