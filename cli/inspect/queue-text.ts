import type { Notice } from '../../inspect/fleet/notices.ts';
import { counted, figure, relative, span } from '../../inspect/fleet/wording.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { jobStates, type QueuedJob, type QueueStats } from '../../queue/redis/inspection.ts';
import type { LockHolder } from '../../queue/redis/locks.ts';
import { banners, type Terminal, table } from './terminal.ts';

interface Noticed {
  readonly notices: readonly Notice[];
}

export function jobsText({ jobs, notices }: Noticed & { jobs: readonly QueuedJob[] }, terminal: Terminal): string[] {
  const { colors, now } = terminal;
  const tint = { active: colors.green, waiting: colors.yellow, parked: colors.magenta, delayed: String };
  const rows = jobs.map(({ key, name, state, dueAt }) => [
    tint[state](state),
    key,
    name,
    dueAt === undefined ? '-' : relative(dueAt, now),
    dueAt === undefined ? '-' : colors.dim(formatTime(dueAt)),
  ]);
  const body = rows.length > 0 ? table(['STATE', 'KEY', 'NAME', 'DUE', 'AT'], rows, terminal) : ['No jobs.'];
  return [...banners(notices, terminal), ...body];
}

export function locksText({ locks }: { locks: readonly LockHolder[] }, terminal: Terminal): string[] {
  const rows = locks.map(({ key, worker, since }) => [key, worker, span(terminal.now - since)]);
  return rows.length > 0 ? table(['KEY', 'WORKER', 'AGE'], rows, terminal) : ['No lock is held.'];
}

export function statsText(stats: Noticed & QueueStats, terminal: Terminal): string[] {
  const { depths, oldestWaitingAt, locks, workers, notices } = stats;
  const { now } = terminal;
  const queueRows = [...new Set(depths.map(({ queue }) => queue))].map((queue) => [
    queue,
    ...jobStates.map((state) => figure(depths.find((each) => each.queue === queue && each.state === state)?.jobs ?? 0)),
  ]);
  const workerRows = workers.map(({ id, startedAt, slots, active, passes }) => [
    id,
    span(now - startedAt),
    ...[slots, active, passes].map(figure),
  ]);
  const oldest = oldestWaitingAt === undefined ? '' : ` The oldest job has waited ${span(now - oldestWaitingAt)}.`;
  return [
    ...banners(notices, terminal),
    ...table(['QUEUE', ...jobStates.map((state) => state.toUpperCase())], queueRows, terminal),
    '',
    ...(workers.length > 0 ? [...table(['WORKER', 'AGE', 'SLOTS', 'ACTIVE', 'PASSES'], workerRows, terminal), ''] : []),
    `${counted(workers.length, 'live worker')}, ${counted(locks, 'lock')} held.${oldest}`,
  ];
}
