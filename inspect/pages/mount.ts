import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';

const paths = [
  '/',
  '/why/*',
  '/wake/*',
  '/sign-in',
  '/notices',
  '/assets/*',
  '/queues',
  '/queues/*',
  '/metrics',
  '/metrics/*',
];

export function wantsPage({ headers }: FastifyRequest): boolean {
  return headers.accept?.includes('text/html') ?? false;
}

/**
 * Hands the operator's routes to an app of their own, which is loaded when the first of them is asked for. So a cold
 * start for a webhook pays for neither templates nor Bull Board.
 */
export function addPages(app: FastifyInstance, load: () => Promise<FastifyInstance>): void {
  let loading: Promise<FastifyInstance> | undefined;
  const handOver = async (request: FastifyRequest, reply: FastifyReply): Promise<void> => {
    loading ??= load().catch((error) => {
      loading = undefined;
      throw error;
    });
    const pages = await loading;
    reply.hijack();
    pages.routing(request.raw, reply.raw);
  };
  // In the first hook, while the body is still unread.
  for (const path of paths) app.all(path, { onRequest: handOver }, () => undefined);
  // A browser that asks for any other path is told so in a page.
  app.get('/*', (request, reply) => (wantsPage(request) ? handOver(request, reply) : reply.callNotFound()));
}
