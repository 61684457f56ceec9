/** The fleet page, its search, and the page that explains one object. */
import type { FastifyInstance } from 'fastify';
import { minute, second } from '../../kube/kinds/duration.ts';
import { keyFor, parseKey } from '../../kube/rules/key.ts';
import type { Waker } from '../../queue/ports.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { type JobState, type QueueStats, readEntries, readStats } from '../../queue/redis/inspection.ts';
import { concernsOf, healthOf, type LastPasses, shownPhase, worstFirst } from '../fleet/concern.ts';
import { explain, type ObjectReference } from '../fleet/explanation.ts';
import { type Notice, noticesOf } from '../fleet/notices.ts';
import { type Item, keysFor, overviewOf } from '../fleet/overview.ts';
import { isRowKind, keyOfRow, type Row } from '../fleet/rows.ts';
import { excerpt, span } from '../fleet/wording.ts';
import type { SnapshotReader } from '../snapshot.ts';
import { fleetView, waitingItems } from './fleet-view.ts';
import { refusal, sendPage } from './templates.ts';

export interface FleetSources {
  readonly backend: Backend;
  readonly waker: Waker;
  readonly snapshots: SnapshotReader;
}

interface Reading {
  readonly rows: readonly Row[];
  readonly passes: LastPasses;
  readonly stats: QueueStats;
  /** What every page shows around its content. */
  readonly frame: { readonly notices: readonly Notice[]; readonly takenAt: number; readonly refreshMs: number };
}

const term = { type: 'string', maxLength: 253 };
const querystring = { type: 'object', properties: { namespace: term, q: term, reason: term } };
const mostMatches = 200;
const staleAfterMs = 5 * minute;

export function addFleet(app: FastifyInstance, sources: FleetSources): void {
  app.get<{ Querystring: Partial<Record<string, string>> }>(
    '/',
    { schema: { querystring } },
    async (request, reply) => {
      const { namespace, q, reason } = request.query;
      const { rows, passes, stats, frame } = await read(sources, namespace || undefined);
      const list = (title: string, items: readonly Item[]): unknown =>
        sendPage(reply, 'matches', { ...frame, title, query: q, ...excerpt(items, mostMatches) });
      if (q) return list(`Matches for “${q}”`, search(rows, passes, q.trim().toLowerCase()));

      const overview = overviewOf(rows, passes);
      if (reason) return list(`Waiting: ${reason}`, waitingItems(overview).get(reason) ?? []);
      const figures = [['Clusters', overview.clusters.length], ...poolFigures(stats)];
      return sendPage(reply, 'fleet', {
        ...frame,
        title: namespace || 'Fleet',
        namespace,
        figures,
        ...fleetView(overview),
      });
    },
  );

  app.get<{ Params: { '*': string } }>('/why/*', async (request, reply) => {
    const object = objectAt(request.params['*']);
    const { kind, namespace, name } = object;
    const { rows, passes, stats, frame } = await read(sources, namespace);
    const history = await sources.backend.history.read(keyFor(kind, namespace, name));
    const explanation = explain(object, { rows, passes, history, pool: stats, now: Date.now() });
    // An object that is newer than the count has a history too, and must not be called gone.
    const isKnown = explanation.exists || (history[0] !== undefined && history[0].at < frame.takenAt);
    if (!isKnown) throw refusal(404, `The latest listing has no ${kind} ${namespace}/${name}.`);
    return sendPage(reply, 'why', { ...frame, title: name, ...explanation });
  });

  app.post<{ Params: { '*': string } }>('/wake/*', async (request, reply) => {
    const { kind, namespace, name } = objectAt(request.params['*']);
    const key = keyFor(kind, namespace, name);
    await sources.waker.wake([{ key }]);
    return reply.redirect(`/why/${key}`, 303);
  });
}

async function read({ backend, snapshots }: FleetSources, namespace: string | undefined): Promise<Reading> {
  const snapshot = await snapshots.read(1);
  if (!snapshot) throw refusal(503, 'The fleet has not been listed yet. Can a worker reach the API server?');
  const { takenAt } = snapshot;
  const rows = snapshot.rows.filter((row) => row.namespace === (namespace ?? row.namespace));
  const [passes, stats] = await Promise.all([readEntries(backend, keysFor(rows)), readStats(backend)]);
  const now = Date.now();
  const notices = noticesOf(stats, namespace, now);
  if (now - takenAt > staleAfterMs) {
    notices.push({ title: 'Out of date', text: `The objects were last listed ${span(now - takenAt)} ago.` });
  }
  // A millisecond an object keeps each open page to a small share of this process.
  return { rows, passes, stats, frame: { notices, takenAt, refreshMs: Math.max(2 * second, rows.length) } };
}

function objectAt(text: string): ObjectReference {
  const key = parseKey(text);
  if (!key || !isRowKind(key.kind)) throw refusal(404, 'That is not the key of a machine, set, deployment or class.');
  return { kind: key.kind, namespace: key.scope, name: key.name };
}

function search(rows: readonly Row[], passes: LastPasses, text: string): Item[] {
  const namesOf = (row: Row): (string | undefined)[] =>
    row.kind === 'Machine' ? [keyOfRow(row), row.node, row.providerID] : [keyOfRow(row)];
  return rows
    .filter((row) => namesOf(row).some((name) => name?.toLowerCase().includes(text)))
    .map((row) => {
      const key = keyOfRow(row);
      const concerns = concernsOf(row, passes.get(key));
      const phase = row.kind === 'Machine' ? shownPhase(row) : undefined;
      return { key, name: row.name, health: healthOf(row, concerns), concerns, phase };
    })
    .sort(worstFirst);
}

function poolFigures({ workers, depths }: QueueStats): [string, number][] {
  const jobsIn = (...states: JobState[]): number =>
    depths.filter(({ state }) => states.includes(state)).reduce((sum, { jobs }) => sum + jobs, 0);
  return [
    ['Workers', workers.length],
    ['Jobs', jobsIn('active', 'waiting', 'parked')],
    ['Timers', jobsIn('delayed')],
  ];
}
