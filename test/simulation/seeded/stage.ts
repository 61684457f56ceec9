import { minute, second } from '../../../kube/kinds/duration.ts';
import type { MachineDeployment } from '../../../kube/kinds/machine-deployment.ts';
import { MachineDeployments } from '../../../kube/kinds/resources.ts';
import type { Dice } from '../world/dice.ts';
import { unmet } from './convergence.ts';
import type { Judge } from './judge.ts';

/** One cluster as its actors see it. An actor that takes time is a flow, and the verdict waits until all have ended. */
export class Stage {
  readonly judge: Judge;
  readonly dice: Dice;
  /** As they were first written. Only the story of budgets has more than one. */
  readonly deployments: readonly MachineDeployment[];
  readonly deployment: MachineDeployment;
  /** When the edits and faults end. */
  readonly endsAt: number;
  /** By what each keeps to itself, so that no two flows work the same switch. */
  readonly flows = new Set<string>();

  constructor(judge: Judge, dice: Dice, deployments: readonly MachineDeployment[], endsAt: number) {
    this.judge = judge;
    this.dice = dice;
    this.deployments = deployments;
    this.deployment = deployments[0] as MachineDeployment;
    this.endsAt = endsAt;
  }

  /** While a flow has the whole cluster, no other actor begins. */
  get isTaken(): boolean {
    return this.flows.has('cluster');
  }

  get isSettled(): boolean {
    return unmet(this.judge).next().done === true;
  }

  /** Does nothing if another flow holds the same thing. */
  begin(holding: string, flow: () => Promise<unknown>): void {
    if (this.flows.has(holding) || (holding === 'cluster' && this.flows.size > 0)) return;
    this.flows.add(holding);
    flow().then(
      () => this.flows.delete(holding),
      (error) => {
        this.judge.world.pool.escaped ??= error;
      },
    );
  }

  /** Waits for one of these numbers of seconds. */
  async sleep(...seconds: [number, ...number[]]): Promise<void> {
    const ms = this.dice.pick(seconds) * second;
    if (ms > 0) await this.judge.world.clock.sleep(ms);
  }

  /** Gives false if the condition has not come true in time. */
  async until(condition: () => unknown, withinMs = 30 * minute, everyMs = second): Promise<boolean> {
    const { clock } = this.judge.world;
    for (const limit = clock.now() + withinMs; !condition(); await clock.sleep(everyMs)) {
      if (clock.now() >= limit) return false;
    }
    return true;
  }

  untilSettled(withinMs?: number): Promise<boolean> {
    return this.until(() => this.isSettled, withinMs, 5 * second);
  }

  pickDeployment(): MachineDeployment {
    return this.dice.pick(this.deployments) as MachineDeployment;
  }

  edit(change: (draft: Required<MachineDeployment>) => void, { metadata } = this.pickDeployment()): void {
    this.judge.world.control.edit(MachineDeployments, metadata, change as (draft: MachineDeployment) => void);
  }

  scaleTo(replicas: number): void {
    this.edit(({ spec }) => Object.assign(spec, { replicas }));
  }

  useClass(name: string, deployment?: MachineDeployment): void {
    this.edit(({ spec }) => Object.assign(spec.template.spec?.class ?? {}, { name }), deployment);
  }

  /** Adds a line to the trace, and counts as a landmark. */
  tell(event: string): void {
    this.judge.world.note(`NEIGHBOUR ${event}`);
    this.judge.witnessed.push(event);
  }
}
