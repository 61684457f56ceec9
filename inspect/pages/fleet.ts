/** The fleet page, and the whole of each list that it cuts short. */
import type { FastifyInstance } from 'fastify';
import type { JobState, QueueStats } from '../../queue/redis/inspection.ts';
import { fleetView, preservedMachines, waitingItems } from './fleet-view.ts';
import { pageOf, type Query } from './paging.ts';
import { type PageSources, read } from './reading.ts';
import { search } from './search.ts';
import { sendPage } from './templates.ts';

/** Every parameter of every page is one short text. */
export const schema = { querystring: { type: 'object', additionalProperties: { type: 'string', maxLength: 253 } } };

const listedAtOnce = 100;

export function addFleet(app: FastifyInstance, sources: PageSources): void {
  app.get<{ Querystring: Query }>('/', { schema }, async (request, reply) => {
    const { query } = request;
    const { namespace, q, reason, view } = query;
    const reading = await read(sources, namespace || undefined);
    const { overview, pool, frame } = reading;
    const list = (title: string, items: object): unknown => sendPage(reply, 'list', { ...frame, title, query, items });

    if (q?.trim()) return list(`Matches for “${q}”`, await search(sources.backend, reading, query, listedAtOnce));
    if (reason)
      return list(`Waiting: ${reason}`, pageOf(waitingItems(overview).get(reason) ?? [], listedAtOnce, query));
    if (view === 'expiries') return list('Coming expiries', pageOf(preservedMachines(overview), listedAtOnce, query));
    const figures = [['Clusters', overview.clusters.length], ...poolFigures(pool)];
    return sendPage(reply, 'fleet', {
      ...frame,
      title: namespace || 'Fleet',
      query,
      figures,
      ...fleetView(overview, query),
    });
  });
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
