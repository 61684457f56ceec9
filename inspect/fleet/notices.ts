/** What is wrong with the pool, or with a cluster as a whole. It goes above everything else, which it explains. */
import { second } from '../../kube/kinds/duration.ts';
import { spareReasons } from '../../kube/rules/cluster-status.ts';
import { defaultTargetId, periodicKey, pollKey } from '../../kube/rules/key.ts';
import { concernOfPass, type LastPasses } from './concern.ts';
import { type PoolState, pausesOver } from './facts.ts';
import type { Cluster } from './tree.ts';
import { counted, figure, span } from './wording.ts';

export interface Notice {
  readonly title: string;
  readonly text: string;
}

interface Situation {
  /** Undefined when Redis cannot be asked. */
  readonly pool: PoolState | undefined;
  readonly passes: LastPasses;
  readonly clusters: readonly Cluster[];
  /** How many clusters there are, if `clusters` has only some. */
  readonly served?: number | undefined;
  /** Leaves out the pauses of other namespaces. */
  readonly namespace?: string | undefined;
  readonly now: number;
}

/** The polls that belong to no one cluster. */
export const poolPolls = [pollKey, periodicKey('Nodes', defaultTargetId)];

/** A pool that scales to zero has no worker most of the time, and takes a moment to start one. */
const startUpMs = 10 * second;
const tolerableSkewMs = 30 * second;
/** More clusters than this with the same trouble share one notice. */
const namedClusters = 3;

export function resumeCommand(namespace: string | undefined): string {
  return `millwright queue resume${namespace ? ` -n ${namespace}` : ''}`;
}

export function noticesOf(situation: Situation): Notice[] {
  const { pool, passes, clusters, now } = situation;
  return [
    ...pauseNotices(situation),
    ...(pool ? poolNotices(pool, now) : []),
    ...poolPolls.flatMap((key) => {
      const concern = concernOfPass(passes.get(key));
      const which = key === pollKey ? 'The poll cannot finish' : 'In every cluster without a target of its own';
      return concern?.failing ? { title: 'Poll failing', text: `${which}: ${concern.message}` } : [];
    }),
    ...perCluster('Shared failure', 'have machines that went silent together', clusters, sharedFailureText),
    ...perCluster('Spared VMs', 'have VMs without a Machine that are not deleted', clusters, sparedVmsText),
  ];
}

function pauseNotices({ pool, clusters, served = clusters.length, namespace, now }: Situation): Notice[] {
  const until = 'No machine is created, replaced or deleted until:';
  const inRedis = (pool ? pausesOver(pool, namespace) : []).map(({ scope, since }) => ({
    title: 'Paused',
    text: `${scope ? `Namespace ${scope}` : 'The whole pool'} has been paused for ${span(now - since)}. ${until} ${resumeCommand(scope)}`,
  }));
  const annotated = clusters.filter(
    (cluster) => cluster.consent?.state === 'paused' && !(pool && pausesOver(pool, cluster.namespace).length > 0),
  );
  if (annotated.length > 1 && annotated.length === served) {
    return [...inRedis, { title: 'Paused', text: `The whole pool has been paused. ${until} ${resumeCommand('')} -A` }];
  }
  const text = ({ namespace, stateSince }: Cluster): string =>
    `Namespace ${namespace} has been paused${stateSince ? ` for ${span(now - stateSince)}` : ''}. ${until} ${resumeCommand(namespace)}`;
  return [...inRedis, ...perCluster('Paused', 'are paused', annotated, text)];
}

function poolNotices({ workers, oldestWaitingAt, writeRefusal }: PoolState, now: number): Notice[] {
  const notices: Notice[] = [];
  if (writeRefusal)
    notices.push({ title: 'Redis', text: `No work is done while Redis refuses writes: ${writeRefusal}` });
  const waitedMs = now - (oldestWaitingAt ?? now);
  if (workers.length === 0 && waitedMs > startUpMs && !writeRefusal) {
    const text = `Jobs have been waiting for ${span(waitedMs)}, and no worker is alive. Start one: millwright worker`;
    notices.push({ title: 'No workers', text });
  }
  const skewed = workers.flatMap(({ id, clockSkewMs = 0 }) =>
    Math.abs(clockSkewMs) > tolerableSkewMs
      ? `${id} is ${span(Math.abs(clockSkewMs))} ${clockSkewMs > 0 ? 'ahead' : 'behind'}`
      : [],
  );
  if (skewed.length > 0) {
    const text = `Workers go by the API server's clock, from which their own differs: ${firstFew(skewed)}.`;
    notices.push({ title: 'Clock skew', text });
  }
  return notices;
}

function perCluster(
  title: string,
  predicate: string,
  clusters: readonly Cluster[],
  textOf: (cluster: Cluster) => string | undefined,
): Notice[] {
  const affected = clusters.filter(textOf);
  if (affected.length <= namedClusters) return affected.map((cluster) => ({ title, text: textOf(cluster) ?? '' }));
  const names = firstFew(affected.map(({ namespace }) => namespace));
  return [{ title, text: `${figure(affected.length)} clusters ${predicate}: ${names}.` }];
}

function firstFew(names: readonly string[]): string {
  return `${names.slice(0, namedClusters).join(', ')}${names.length > namedClusters ? ' and others' : ''}`;
}

function sharedFailureText({ namespace, sharedFailure }: Cluster): string | undefined {
  if (!sharedFailure) return undefined;
  return `In ${namespace}, ${counted(sharedFailure.machines, 'silent machine')} will not be replaced. ${sharedFailure.message}`;
}

function sparedVmsText({ namespace, sparedVms }: Cluster): string | undefined {
  if (sparedVms.length === 0) return undefined;
  const causes = [...new Set(sparedVms.map(({ reason }) => spareReasons[reason]))].join('; ');
  return `In ${namespace}, ${counted(sparedVms.length, 'VM')} without a Machine will not be deleted (${causes}). To see or delete them: millwright orphans -n ${namespace}`;
}
