/** Where the loss of each guard shows soonest, so that a short search finds it. */
import type { Guard } from './guards.ts';
import { type Scenario, seedsWhere } from './scenario.ts';
import type { ScriptName } from './scripts.ts';

type Test = (scenario: Scenario) => boolean;

const story =
  (name: Scenario['name']): Test =>
  (scenario) =>
    scenario.name === name;
const fault =
  (name: Scenario['faults'][number]): Test =>
  ({ faults }) =>
    faults.includes(name);
const calm: Test = ({ faults }) => faults.length <= 1;
const idempotent =
  (wanted: boolean): Test =>
  ({ providerSpec }) =>
    providerSpec.idempotent === wanted;
const lagging: Test = ({ providerSpec }) => providerSpec.readLag === '30s';
const quick: Test = ({ world, providerSpec: { createDelay, joinDelay } }) =>
  world.target !== 'none' && createDelay !== '25s' && joinDelay !== '50s';
const several: Test = ({ spec }) => spec.replicas >= 3;
const lostCreate = [fault('create that goes on after its error'), lagging];

const exposure: Record<Guard, Test[]> = {
  consent: [story('switches')],
  'pause-annotation': [story('switches')],
  'placeholder-replicas': [story('switches')],
  'placeholder-label': [story('switches')],
  'upstream-pods': [story('switches')],
  'upstream-lease': [story('switches')],
  'shoot-label': [story('migration')],
  'fresh-consent': [({ world }) => world.events],
  'timeouts-after-a-stop': [],
  'server-clock': [fault('clock skew'), story('repair')],
  'ready-node': [story('strangers')],
  'second-sweep': [story('scaling')],
  'orphan-brake': [story('strangers')],
  'instance-comparison': [story('calm rollout'), ({ listsInUpperCase }) => listsInUpperCase],
  'tags-before-drain': [story('mistakes')],
  'suspect-target': [story('mistakes'), several],
  'rival-claims': [story('mistakes')],
  'restored-first': [story('restore'), quick],
  'untimed-entry': [story('autoscaler'), several],
  'shared-failure': [story('outages'), several],
  'eviction-not-found': [story('calm rollout'), fault('eviction that answers 404'), several],
  'conditional-updates': [fault('lost lock'), story('everything')],
  'conditional-deletes': [fault('lost lock'), story('namesakes'), quick],
  'lock-check': [fault('lost lock')],
  'machine-finalizer': [story('calm rollout')],
  'create-attempt-note': [...lostCreate, idempotent(false)],
  'idempotency-token': [...lostCreate, idempotent(true)],
  'read-lag-allowance': [...lostCreate, idempotent(false)],
  'orphan-sweep': [story('scaling')],
  'failed-read-is-not-empty': [fault('refused request'), fault('lost reply'), fault('API outage')],
  'derived-machine-names': [fault('lost lock'), story('scaling'), several],
  'meltdown-gate': [story('repair'), several],
  'preserved-count': [story('preservation'), several, ({ spec }) => spec.autoPreserveFailedMachineMax === 1],
  'available-count': [story('calm rollout'), several, calm],
  'draining-count': [story('calm rollout'), several, calm],
  drain: [story('calm rollout'), several],
  'named-removals': [story('autoscaler'), several],
  'budget-grants': [story('calm budgets')],
  'budget-count': [story('rough budgets')],
  'budget-windows': [story('calm budgets'), ({ budgets }) => budgets.some(({ windows }) => windows)],
  'budget-turns': [
    story('calm budgets'),
    ({ budgets, spec }) => spec.replicas > 1 && budgets.every(({ windows }) => !windows),
  ],
  poll: [({ world }) => !world.events],
};

const stop = 'the watchdog strikes just after a Node has failed, and a Machine is deleted';

/** For the guards that matter at a moment which a story seldom meets. */
export const scriptExposing: Partial<Record<Guard, ScriptName>> = {
  'fresh-consent': stop,
  'timeouts-after-a-stop': stop,
};

export function seedsExposing(guard: Guard, count: number): Generator<number> {
  return seedsWhere((scenario) => exposure[guard].every((suits) => suits(scenario)), count);
}
