import { minute, second } from '../../../kube/kinds/duration.ts';
import {
  aMachineClass,
  aMachineDeployment,
  aNamespace,
  aPlaceholder,
  aSecret,
  secretData,
  userData,
} from '../../support/builders.ts';
import { Dice } from '../world/dice.ts';
import type { WorldOptions } from '../world.ts';
import { type actors, classNames } from './actors.ts';
import { pickBudgets, zones } from './budgets.ts';
import { faults } from './faults.ts';
import { credentialOf } from './invariants/isolation.ts';
import { callSlack } from './invariants/vms.ts';
import type { Script } from './scripts.ts';

type Actor = keyof typeof actors;
type Fault = keyof typeof faults;

interface Story {
  readonly actors: readonly [Actor, ...Actor[]];
  readonly strategy?: 'Recreate' | 'InPlaceUpdate';
  /** The share of VMs that never join. */
  readonly duds?: number;
  readonly preserves?: boolean;
  readonly needsNoNodes?: boolean;
  /** The namespace is a shoot's, with our placeholder in it. */
  readonly isShoot?: boolean;
  /** It never has a second cluster beside it. */
  readonly isAlone?: boolean;
  /** Three deployments under disruption budgets, each seed with a strategy of its own. */
  readonly hasBudgets?: boolean;
}

const rolling = ['changeTemplate', 'changeTemplate', 'scale', 'pause', 'rollBack', 'changeNodeLabel'] as const;
const breaking = ['sicken', 'sicken', 'sickenAll', 'heal', 'deleteMachine', 'deleteNode', 'schedulePod'] as const;
const preserving = ['sicken', 'sicken', 'sickenAll', 'heal', 'askForPreservation', 'changePreserveLimit'] as const;
const switching = ['watchdogStop', 'pauseNamespace', 'upstreamReturns'] as const;
const strategiesUnderBudgets = [
  'RollingUpdate',
  'RollingUpdate',
  'RollingUpdate',
  'InPlaceUpdate',
  'Recreate',
] as const;

export const stories = {
  scaling: { actors: ['scale', 'scale', 'deleteMachine', 'plantOrphanVm', 'schedulePod'], needsNoNodes: true },
  namesakes: { actors: ['recreateMachine', 'recreateMachine', 'recreateDeployment'], needsNoNodes: true },
  'calm rollout': { actors: ['changeTemplate', 'changeTemplate', 'schedulePod'], needsNoNodes: true },
  'rough rollout': { actors: [...rolling, 'sicken', 'heal', 'deleteMachine'], duds: 0.1 },
  recreate: { actors: rolling, strategy: 'Recreate' },
  'in place': { actors: ['changeTemplate', 'changeTemplate', 'scale', 'schedulePod'], strategy: 'InPlaceUpdate' },
  repair: { actors: [...breaking, 'loseVm'], duds: 0.2 },
  preservation: { actors: [...preserving, 'schedulePod'], duds: 0.2, preserves: true },
  autoscaler: { actors: ['removeByName', 'removeByName', 'sicken'], duds: 0.4 },
  switches: {
    actors: [...switching, ...switching, 'scale', 'changeTemplate', 'sicken', 'sicken', 'schedulePod'],
    isShoot: true,
  },
  migration: { actors: ['migrate', 'migrate', 'hibernate', 'scaleUp', 'changeTemplate', 'schedulePod'], isShoot: true },
  restore: { actors: ['restoreBackup', 'restoreBackup', 'scaleUp', 'changeTemplate', 'schedulePod'] },
  strangers: { actors: ['foreignFleet', 'stripMachine', 'plantOrphanVm', 'scale'], isAlone: true },
  mistakes: { actors: ['copyMachine', 'wrongTarget', 'untagVm', 'schedulePod', 'schedulePod'], isAlone: true },
  outages: { actors: ['zoneOutage', 'zoneOutage', 'loseVm', 'watchdogStop', 'scaleUp', 'schedulePod'], isShoot: true },
  'calm budgets': {
    actors: ['updateAllZones', 'updateAllZones', 'changeTemplate', 'limitAge', 'schedulePod'],
    hasBudgets: true,
    isAlone: true,
  },
  'rough budgets': {
    actors: ['updateAllZones', 'updateAllZones', 'closeBudget', 'scale', 'pause', 'sicken', 'deleteMachine'],
    hasBudgets: true,
    isAlone: true,
  },
  everything: {
    actors: [...rolling, ...breaking, ...preserving, ...switching, 'removeByName', 'scaleUp', 'zoneOutage'],
    isShoot: true,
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
  takeOverDelay: 30 * second,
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
  }[story.strategy ?? (story.hasBudgets ? dice.pick(strategiesUnderBudgets) : 'RollingUpdate')];
  const inProgress = dice.chance(0.25);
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
    neighbour: dice.chance(0.1) && !story.isAlone ? dice.pick(['busy', 'broken']) : undefined,
    budgets: story.hasBudgets ? pickBudgets(dice) : [],
    listsInUpperCase: dice.chance(0.2),
    longestLatencyMs: dice.pick([2, 20, 150]),
    providerSpec: {
      callSlack: `${callSlack + second}ms`,
      idempotent: dice.chance(0.5),
      createDelay: dice.pick(['0s', '2s', '25s']),
      readLag: dice.pick(['0s', '0s', '5s', '30s']),
      joinDelay: dice.pick(['0s', '10s', '50s']),
      showEarly: dice.chance(0.3),
      needsInitialize: dice.chance(0.3),
      inProgress,
      deleteDelay: inProgress ? '15s' : '0s',
      nodeNamePrefix: dice.pick(['', 'node-']),
    },
    spec: {
      replicas: dice.between(1, story.hasBudgets ? 2 : 4),
      strategy: { rollingUpdate: undefined, ...strategy },
      autoPreserveFailedMachineMax: story.preserves ? dice.between(0, 2) : undefined,
      revisionHistoryLimit: dice.pick([undefined, 0, 1]),
    },
  };
}

export function* seedsWhere(suits: (scenario: Scenario) => boolean, count: number, from = 1): Generator<number> {
  for (let seed = from, found = 0; found < count; seed++) {
    if (!suits(pickScenario(new Dice(seed)))) continue;
    found++;
    yield seed;
  }
}

/** Odd seeds play a script without faults. */
export function scripted(scenario: Scenario, script: Script, seed: number): Scenario {
  return {
    ...scenario,
    story: { actors: ['scale'], isShoot: true },
    faults: seed % 2 === 0 ? script.faults : [],
    world: { ...scenario.world, target: 'separate' },
    neighbour: script.neighbour,
    budgets: [],
    providerSpec: { ...scenario.providerSpec, ...script.providerSpec },
    spec: { ...script.spec, strategy: { rollingUpdate: undefined, ...script.spec.strategy } },
  };
}

export function objectsOf({ story, providerSpec, spec, budgets }: Scenario, namespace: string) {
  const metadata = { namespace };
  return {
    shoot: story.isShoot
      ? [
          aNamespace(namespace, { metadata: { labels: { 'gardener.cloud/role': 'shoot' } } }),
          aPlaceholder({ metadata }),
        ]
      : [],
    secret: aSecret(undefined, { metadata, data: secretData({ userData, credential: credentialOf(namespace) }) }),
    classes: classNames.map((name) => aMachineClass(name, { metadata, providerSpec })),
    budgets: budgets.map((spec, index) => ({ metadata: { namespace, name: `budget-${index}` }, spec })),
    deployments: (story.hasBudgets ? zones : ['web']).map((name) => aMachineDeployment(name, { metadata, spec })),
  };
}
