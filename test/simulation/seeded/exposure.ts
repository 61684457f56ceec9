/** Where the loss of each guard shows soonest, so that a short search finds it. */
import { Dice } from '../world/dice.ts';
import type { Guard } from './guards.ts';
import { pickScenario, type Scenario } from './scenario.ts';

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
  poll: [({ world }) => !world.events],
};

export function* seedsExposing(guard: Guard, count: number): Generator<number> {
  for (let seed = 1, found = 0; found < count; seed++) {
    const scenario = pickScenario(new Dice(seed));
    if (!exposure[guard].every((suits) => suits(scenario))) continue;
    found++;
    yield seed;
  }
}
