/** The course of a deployment's latest rollout. It is kept as a note, for the chart on the deployment's page. */
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import { budgetOf } from './replication.ts';

export interface RolloutSample {
  readonly at: number;
  readonly old: number;
  readonly updated: number;
  readonly available: number;
  /** The strategy's bounds at that time. */
  readonly minAvailable: number;
  readonly maxTotal: number;
  readonly isDone: boolean;
}

const mostSamples = 300;

export function rolloutSamplesNote(namespace: string, name: string): string {
  return `rollout/${namespace}/${name}`;
}

export function parseRolloutSamples(note: string | undefined): RolloutSample[] {
  return note === undefined ? [] : JSON.parse(note);
}

export function sampleOf(deployment: MachineDeployment, at: number): RolloutSample {
  const {
    replicas: total = 0,
    updatedReplicas: updated = 0,
    availableReplicas: available = 0,
  } = deployment.status ?? {};
  const { replicas, surge, minAvailable } = budgetOf(deployment);
  const isDone = total === updated && available + (deployment.status?.preservedFailedReplicas ?? 0) >= replicas;
  return { at, old: total - updated, updated, available, minAvailable, maxTotal: replicas + surge, isDone };
}

/** Old machines begin a rollout, and it is followed until it is done. Undefined if the sample belongs to none. */
export function withSample(samples: readonly RolloutSample[], sample: RolloutSample): RolloutSample[] | undefined {
  const isUnderWay = samples.at(-1)?.isDone === false;
  if (!isUnderWay) return sample.old > 0 ? [sample] : undefined;
  return [...(samples.length < mostSamples ? samples : thinned(samples)), sample];
}

/** Of each two samples keeps the one with fewer available machines, since a dip is what the chart must not hide. */
function thinned([first, ...rest]: readonly RolloutSample[]): RolloutSample[] {
  const kept = rest.filter((sample, index) => {
    const partner = rest[index ^ 1];
    return (
      !partner || (sample.available === partner.available ? index % 2 === 1 : sample.available < partner.available)
    );
  });
  return first ? [first, ...kept] : kept;
}
