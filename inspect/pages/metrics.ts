import type { FastifyInstance, FastifyReply } from 'fastify';
import { LRUCache } from 'lru-cache';
import { Registry } from 'prom-client';
import { second } from '../../kube/kinds/duration.ts';
import { namespaceMetricsPath, namespaceMetricsToken } from '../../kube/rules/metrics-token.ts';
import type { Measurements } from '../../queue/redis/meter.ts';
import { scrapeNamespace, scrapePool } from '../metrics/scrape.ts';
import { exposition, type Family } from '../metrics/series.ts';
import type { PageSources } from './reading.ts';
import type { Sessions } from './session.ts';
import { refusal } from './templates.ts';

/** A scraper never leaves, so it makes do with older snapshots than a person, and at scale with the poll's. */
const pacesOfScraper = 5;

async function send(reply: FastifyReply, families: readonly Family[]): Promise<FastifyReply> {
  return reply.type(Registry.PROMETHEUS_CONTENT_TYPE).send(await exposition(families));
}

export function addPoolMetrics(app: FastifyInstance, { backend, snapshots }: PageSources): void {
  app.get('/metrics', async (_, reply) =>
    send(reply, await scrapePool(backend, await snapshots.read(pacesOfScraper), Date.now())),
  );
}

/** Guards itself: it takes the namespace's own token, as well as the pool's. */
export function addNamespaceMetrics(
  app: FastifyInstance,
  sources: PageSources,
  sessions: Sessions,
  token: string,
): void {
  const { backend, snapshots } = sources;
  // Hundreds of clusters scrape the same measurements.
  const recent = new LRUCache<'all', Measurements>({
    max: 1,
    ttl: 5 * second,
    fetchMethod: () => backend.meter.read(),
  });

  app.get<{ Params: { namespace: string } }>(namespaceMetricsPath(':namespace'), {
    async onRequest(request, reply) {
      const own = namespaceMetricsToken(token, request.params.namespace);
      if (sessions.hasBearer(request, own) || sessions.hasBearer(request)) return;
      reply.header('www-authenticate', 'Bearer');
      throw refusal(401, 'this route needs a valid token');
    },
    async handler({ params: { namespace } }, reply) {
      const [listing, recorded] = await Promise.all([snapshots.read(pacesOfScraper), recent.forceFetch('all')]);
      const families = await scrapeNamespace(backend, listing, recorded, namespace);
      // No cause is given, since it could name another cluster.
      if (!families) throw refusal(503, 'Millwright has no recent listing of this namespace, or cannot work.');
      return send(reply, families);
    },
  });
}
