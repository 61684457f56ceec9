/** One seed: a storm of edits and faults, then calm, then the verdict. */

import { minute } from '../../../kube/kinds/duration.ts';
import type { MachineDisruptionBudget } from '../../../kube/kinds/machine-disruption-budget.ts';
import { Events, MachineDisruptionBudgets, machineResources } from '../../../kube/kinds/resources.ts';
import { Dice } from '../world/dice.ts';
import type { Request } from '../world/wire.ts';
import { createWorld, type World } from '../world.ts';
import { actors, collectLateChildren, runUpdaters } from './actors.ts';
import { unmet, unscheduled, vmsWithoutMachine } from './convergence.ts';
import { countReadLag, faults, type Storm } from './faults.ts';
import { type Guard, removals } from './guards.ts';
import { judgeAutoscaler } from './invariants/autoscaler.ts';
import { judgeBudgets } from './invariants/budgets.ts';
import { judgeConsent } from './invariants/consent.ts';
import { judgeEvidence } from './invariants/evidence.ts';
import { judgeHealth } from './invariants/health.ts';
import { credentialOf, judgeIsolation } from './invariants/isolation.ts';
import { judgePreservation } from './invariants/preservation.ts';
import { judgeRollouts } from './invariants/rollouts.ts';
import { judgeSets } from './invariants/sets.ts';
import { judgeVms } from './invariants/vms.ts';
import { Judge, type Violation } from './judge.ts';
import { landmarks } from './landmarks.ts';
import { objectsOf, pickScenario, type Scenario, scripted } from './scenario.ts';
import { type Script, type ScriptName, scripts } from './scripts.ts';
import { Stage } from './stage.ts';

export interface Options {
  readonly without?: Guard | undefined;
  /** Takes the place of the seed's own story. */
  readonly script?: ScriptName | undefined;
}

export interface Result {
  readonly seed: number;
  readonly options: Options;
  readonly scenario: Scenario;
  readonly world: World;
  /** How often each fault struck. */
  readonly fired: Map<string, number>;
  /** How often each landmark was passed. */
  readonly reached: Map<string, number>;
  /** The first, since the rest may only follow from it. */
  violation?: Violation;
}

const invariants = [
  judgeConsent,
  judgeVms,
  judgeEvidence,
  judgeSets,
  judgeRollouts,
  judgeBudgets,
  judgeHealth,
  judgePreservation,
  judgeAutoscaler,
  judgeIsolation,
];
const stormMinutes = 8;
/** Lets the last frozen worker thaw, and the last delayed edit land. */
const aftermathMinutes = 2;
const longestRecoveryMinutes = 120;

export async function simulate(seed: number, options: Options = {}): Promise<Result> {
  const dice = new Dice(seed);
  const removal = options.without && removals[options.without];
  const script = options.script && scripts[options.script];
  const scenario = script ? scripted(pickScenario(dice), script, seed) : pickScenario(dice);
  const world: World = createWorld({
    ...scenario.world,
    seed,
    tamper: removal && ((...given) => removal(world, ...given)),
  });
  const result: Result = { seed, options, scenario, world, fired: new Map(), reached: new Map() };
  countLandmarks(result);
  const report = (violation: Violation): void => {
    result.violation ??= violation;
  };

  const endsAt = world.now() + stormMinutes * minute;
  shuffle(world, scenario, dice.fork(), endsAt);
  const judges = clustersOf(world, scenario).map((namespace) => new Judge(world, namespace, report));
  const stages = judges.map((judge) => setUp(judge, scenario, dice.fork(), endsAt));
  for (const stage of stages) {
    if (script && stage === stages[0]) follow(stage, script, scenario);
    else improvise(stage, scenario);
  }
  const stormOf = (name: string): Storm => ({
    ...{ world, dice: dice.fork(), endsAt },
    fired(text, request) {
      result.fired.set(name, (result.fired.get(name) ?? 0) + 1);
      if (text) world.note(`FAULT ${text}`, request);
    },
  });
  for (const name of scenario.faults) faults[name](stormOf(name));
  countReadLag(stormOf('read lag'));

  const served = scenario.neighbour === 'broken' ? judges.slice(0, 1) : judges;
  // A worker that froze late in the storm may still have a call to make.
  const isOutstanding = ({ sentAt, result, worker }: Request): boolean => sentAt < endsAt && !result && !worker.isDead;
  const isUnsettled = (): boolean =>
    world.requests.some(isOutstanding) ||
    stages.some((stage) => stage.flows.size > 0 || (served.includes(stage.judge) && !stage.isSettled));
  for (let minutes = 0; minutes < stormMinutes + aftermathMinutes || isUnsettled(); minutes++) {
    if (result.violation) return result;
    if (minutes === stormMinutes + longestRecoveryMinutes) break;
    await world.run({ minutes: 1 });
  }
  for (const judge of served) {
    const differences = [...unmet(judge)];
    if (differences.length > 0) judge.object('the cluster comes to match its specs', differences.join('; '));
  }
  for (const event of judges.flatMap(({ witnessed }) => witnessed))
    result.reached.set(event, (result.reached.get(event) ?? 0) + 1);
  if (!result.violation) await judgeQuiet(world, served);
  if (!result.violation) judgeRecords(world, judges[0] as Judge);
  return result;
}

function countLandmarks({ world, reached }: Result): void {
  const tests = Object.entries(landmarks);
  for (const server of world.servers.values()) {
    server.watch((change) => {
      for (const [name, test] of tests) if (test(change)) reached.set(name, (reached.get(name) ?? 0) + 1);
    });
  }
}

function shuffle(
  world: World,
  { longestLatencyMs, listsInUpperCase, story }: Scenario,
  dice: Dice,
  endsAt: number,
): void {
  world.wire.latency = ({ system }) => dice.between(0, system === 'redis' ? 1 : longestLatencyMs);
  world.cloud.listsInUpperCase = listsInUpperCase;
  world.pool.choose = (keys) => dice.pick([...keys]);
  world.kubelets.joins = () => world.now() >= endsAt || !dice.chance(story.duds ?? 0);
}

function clustersOf(world: World, { neighbour }: Scenario): string[] {
  if (!neighbour) return ['default'];
  const { id } = world.addTarget('neighbour');
  if (neighbour === 'broken')
    world.clock.after(minute, () => world.fail({ system: id }, { status: 0, times: Infinity }));
  return ['default', 'neighbour'];
}

function setUp(judge: Judge, scenario: Scenario, dice: Dice, endsAt: number): Stage {
  const { shoot, secret, classes, budgets, deployments } = objectsOf(scenario, judge.namespace);
  const stage = new Stage(judge, dice, deployments, endsAt);
  judge.world.add(shoot);
  for (const invariant of invariants) invariant(judge);
  runUpdaters(stage);
  collectLateChildren(stage);
  for (const budget of budgets) judge.world.control.create(MachineDisruptionBudgets, budget);
  judge.world.add(secret, ...classes, ...deployments);
  return stage;
}

function follow(stage: Stage, { play }: Script, { faults }: Scenario): void {
  stage.begin('cluster', async () => {
    await stage.untilSettled();
    // Faults may keep a script from its moment, and the judges still have their say.
    if (!(await play(stage)) && faults.length === 0)
      stage.judge.object('a script reaches its point', 'this one did not');
  });
}

/** An edit comes at any time, right after another, or just before some write of a pass. */
function improvise(stage: Stage, scenario: Scenario): void {
  const { dice, endsAt } = stage;
  const { world } = stage.judge;
  let at = world.now();
  for (let count = dice.between(2, 10); count > 0; count--) {
    const act = (): void => {
      if (!stage.isTaken) actors[dice.pick(scenario.story.actors)](stage);
    };
    const race = () => world.before(({ isWrite }) => isWrite && world.now() < endsAt && dice.chance(0.15), act);
    at = dice.chance(0.3) ? at + dice.pick([10, 500, 5000]) : dice.between(world.now(), endsAt - minute);
    world.clock.at(at, dice.chance(0.25) ? race : act);
  }
}

/** Settled means that neither time, nor losing Redis and so passing over every object again, causes a write. */
async function judgeQuiet(world: World, judges: readonly Judge[]): Promise<void> {
  // A Node that no Machine claims is marked by the first sweep after the creation timeout.
  const hasStrayNode = ({ now }: Judge): boolean => now.nodes.length > now.machines.length;
  await world.run({ minutes: judges.some(hasStrayNode) ? 10 : 1 });
  const { writes: whileIdle } = await world.run({ minutes: 2 });
  world.flushRedis();
  const { writes: onRebuild } = await world.run({ seconds: 20 });
  for (const judge of judges) {
    // Spared VMs are reported again and again, and a budget says when its windows open and close.
    const isRoutine = ({ kind, body }: Request): boolean =>
      kind === 'Event' ? vmsWithoutMachine(judge).length > 0 : Boolean((body as MachineDisruptionBudget).spec?.windows);
    const write = [...whileIdle, ...onRebuild].find((each) => judge.isOurs(each) && !isRoutine(each));
    if (write) judge.object('writes stop', `${write.key} sent ${write.verb} ${write.kind} ${write.name}`);
    for (const difference of unmet(judge)) judge.object('the cluster stays as specified', difference);
    for (const problem of unscheduled(judge)) judge.object('nothing is forgotten', problem);
  }
}

function judgeRecords(world: World, judge: Judge): void {
  const bug = world.logs.find(({ level, fields }) => level === 'error' && !JSON.stringify(fields).includes('injected'));
  if (bug) judge.object('no error is unexpected', `${bug.message}: ${JSON.stringify(bug.fields)}`);
  const objects = [Events, ...machineResources].map((resource) => world.control.view(resource));
  const sentToRedis = world.sent({ system: 'redis', isWrite: true }).map(({ body }) => body);
  if (JSON.stringify([world.logs, objects, sentToRedis]).includes(credentialOf(''))) {
    judge.object('credentials stay secret', 'one is in a log, an object or Redis');
  }
}

export function explain(
  { seed, options: { script, without }, scenario, world, violation }: Result,
  traceLines?: number,
): string {
  const {
    name,
    story: _,
    world: { settings: __, ...options },
    ...rest
  } = scenario;
  const trace = world.trace().split('\n');
  const end = trace.findIndex((line) => line.includes('VIOLATION')) + 1 || trace.length;
  return [
    ...trace.slice(Math.max(0, end - (traceLines ?? end)), end),
    `Scenario "${script ?? name}": ${JSON.stringify({ ...options, ...rest })}`,
    violation ? `Seed ${seed} breaks "${violation.promise}". ${violation.detail}` : `Seed ${seed} breaks nothing.`,
    `For the whole trace: npm run simulate -- --seed ${seed}${script ? ` --script "${script}"` : ''}${without ? ` --without ${without}` : ''}`,
  ].join('\n');
}
