import { hour } from '../../kube/kinds/duration.ts';
import { sameJson } from '../../kube/kinds/json.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import { parseRolloutSamples, rolloutSamplesNote, sampleOf, withSample } from '../../kube/rules/rollout-samples.ts';
import type { Pass } from '../runtime/pass.ts';

const keptFor = 3 * 24 * hour;

/** Adds a change of the deployment's counts to its chart. A gap in a chart is no reason to fail a pass. */
export async function sampleRollout(
  { notes, clock, log }: Pass,
  before: MachineDeployment,
  after: MachineDeployment | undefined,
): Promise<void> {
  const now = clock.now();
  if (!after || sameJson(sampleOf(before, now), sampleOf(after, now))) return;
  const note = rolloutSamplesNote(after.metadata.namespace, after.metadata.name);
  try {
    const samples = withSample(parseRolloutSamples(await notes.get(note)), sampleOf(after, now));
    if (samples) await notes.set(note, JSON.stringify(samples), keptFor);
  } catch (error) {
    log.debug({ cause: (error as Error).message }, 'the rollout could not be sampled');
  }
}
