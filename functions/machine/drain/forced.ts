import pMap from 'p-map';
import type { KubeApi } from '../../../kube/client/api.ts';
import { isConflict } from '../../../kube/client/errors.ts';
import type { Pod } from '../../../kube/kinds/core.ts';
import { minute } from '../../../kube/kinds/duration.ts';
import { Pods } from '../../../kube/kinds/resources.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { type Blocker, describeBlockers, kubeFailure } from './blockers.ts';
import { nameOf, parallelPods } from './pods.ts';
import type { Drain } from './request.ts';

/** No deletion starts later than this into an attempt, which leaves the last ones time to end within a minute. */
const startWithin = minute / 2;

/** A forced drain: no eviction, no disruption budget and no waiting. Only errors hold it. */
export async function deletePods({ pass, target, machine, policy }: Drain, pods: readonly Pod[]): Promise<Blocker[]> {
  const remaining = pods.filter((pod) => pod.metadata.deletionGracePeriodSeconds !== 0);
  if (remaining.length === 0) return [];
  const stopAt = pass.clock.now() + startWithin;

  const remove = async (pod: Pod): Promise<Blocker[]> => {
    const failure = (cause: string): Blocker[] => {
      const text = `Pod ${nameOf(pod)} could not be deleted: ${cause}`;
      return [{ kind: 'error', text, wakeAt: pass.clock.now() + retryDelay.short }];
    };
    if (pass.clock.now() > stopAt) return failure('the attempt ran out of time');
    return deleteOutright(target, pod).then(
      () => [],
      (error) => failure(kubeFailure(error).message),
    );
  };
  const blockers = (await pMap(remaining, remove, { concurrency: parallelPods })).flat();
  const tally = `Deleted ${remaining.length - blockers.length} of ${remaining.length} pods without a grace period.`;
  const message = `The drain was forced: ${policy.cause}. ${tally} ${describeBlockers(blockers)}`;
  await pass.events.warn(machine, 'DrainForced', message.trim());
  return blockers;
}

export async function deleteOutright(target: KubeApi, pod: Pod): Promise<void> {
  try {
    await target.delete(Pods, pod, { gracePeriodSeconds: 0 });
  } catch (error) {
    // The name has passed to another pod, so this one is gone.
    if (!isConflict(error)) throw error;
  }
}
