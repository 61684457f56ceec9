/** Gauges about each cluster: its state, and what its objects wait for. */
import type { MetricLabels } from '../../queue/ports.ts';
import { concernOfPass, type LastPasses, phases } from '../fleet/concern.ts';
import { poolPolls } from '../fleet/notices.ts';
import { type Row, rowsOfKind } from '../fleet/rows.ts';
import { type Cluster, groupBy, itemsOf } from '../fleet/tree.ts';
import { type Family, gauge, only, type Sample } from './series.ts';

/** One sample for each distinct set of labels, with the number of times that it occurs. */
function counts(occurrences: readonly MetricLabels[]): Sample[] {
  const groups = groupBy(occurrences, (labels) => JSON.stringify(labels));
  return [...groups.values()].map((alike) => ({ labels: alike[0] ?? {}, value: alike.length }));
}

function eachOf(clusters: readonly Cluster[], read: (cluster: Cluster) => readonly MetricLabels[]): Sample[] {
  return counts(clusters.flatMap((each) => read(each).map((labels) => ({ namespace: each.namespace, ...labels }))));
}

export function frozenGauge(clusters: readonly Cluster[]): Family {
  const isFrozen = clusters.some(({ holds }) => holds.some(({ reason }) => reason === 'api-freeze'));
  const help = '1 while a cluster is frozen because an API server is unreachable.';
  return gauge('mcm_machine_controller_frozen', help, only(Number(isFrozen)));
}

/** These come from Redis, and so stay true while the objects cannot be listed. */
export function clusterGauges(clusters: readonly Cluster[], passes: LastPasses): Family[] {
  const isPollFailing = ({ unlisted, holds, others }: Cluster): boolean =>
    !!unlisted ||
    holds.some(({ reason }) => reason === 'nodes-unreadable') ||
    others.some(({ name }) => name === 'Poll');
  return [
    gauge(
      'millwright_cluster_state',
      '1 for the state that a namespace is in. Only an active one is worked on.',
      eachOf(clusters, ({ consent }) => (consent ? [{ state: consent.state, cause: consent.cause }] : [])),
    ),
    gauge(
      'millwright_cluster_hibernated',
      '1 for a stopped namespace with no machines.',
      eachOf(clusters, ({ hibernated }) => (hibernated ? [{}] : [])),
    ),
    gauge(
      'millwright_cluster_held',
      '1 while something keeps a whole cluster waiting.',
      eachOf(clusters, ({ holds, consent }) => [
        ...holds.map(({ reason }) => ({ reason })),
        ...(consent?.cause === 'upstream-lease' ? [{ reason: consent.cause }] : []),
      ]),
    ),
    gauge(
      'millwright_poll_failing',
      '1 while objects or Nodes of a namespace, or for "*" of the pool, cannot be listed.',
      [
        { labels: { scope: '*' }, value: Number(poolPolls.some((key) => concernOfPass(passes.get(key))?.failing)) },
        ...clusters.filter(isPollFailing).map(({ namespace }) => ({ labels: { scope: namespace }, value: 1 })),
      ],
    ),
    gauge(
      'millwright_spared_vms',
      'VMs without a Machine that the sweep will not delete.',
      eachOf(clusters, ({ sparedVms }) => sparedVms.map(({ reason }) => ({ reason }))),
    ),
    gauge(
      'millwright_shared_failure_machines',
      'Silent machines that are not replaced, because too many went silent together.',
      clusters.flatMap(({ namespace, sharedFailure }) =>
        sharedFailure ? { labels: { namespace }, value: sharedFailure.machines } : [],
      ),
    ),
    frozenGauge(clusters),
  ];
}

/** Only for clusters that have been listed recently. */
export function fleetGauges(clusters: readonly Cluster[], rows: readonly Row[]): Family[] {
  return [
    gauge(
      'millwright_machines',
      'Machines in a phase.',
      clusters.flatMap(({ namespace, phases: tally }) =>
        phases.map((phase) => ({ labels: { namespace, phase }, value: tally[phase] ?? 0 })),
      ),
    ),
    gauge(
      'millwright_objects_waiting',
      'Objects that wait or fail for a reason.',
      eachOf(clusters, (cluster) =>
        itemsOf(cluster).flatMap(({ key, concerns }) =>
          concerns.map(({ reason }) => ({ kind: key.slice(0, key.indexOf('/')), reason })),
        ),
      ),
    ),
    gauge(
      'millwright_machines_with_older_class',
      'Machines whose class has been edited since their VM was made.',
      eachOf(clusters, (cluster) =>
        itemsOf(cluster).flatMap((item) => ('phase' in item && item.hasOlderClass ? {} : [])),
      ),
    ),
    gauge(
      'millwright_machine_preserve_expiry_timestamp_seconds',
      'When the preservation of a machine ends.',
      rowsOfKind(rows, 'Machine').flatMap(({ name, namespace, preservedUntil }) =>
        preservedUntil === undefined ? [] : [{ labels: { name, namespace }, value: preservedUntil / 1000 }],
      ),
    ),
  ];
}
