import { fileURLToPath } from 'node:url';
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { FastifyAdapter } from '@bull-board/fastify';
import type { FastifyInstance } from 'fastify';
import type { KeyJob } from '../../queue/redis/jobs.ts';
import { type PageSources, read } from './reading.ts';
import { render, sendPage } from './templates.ts';

const isBundled = !import.meta.url.endsWith('.ts');
const uiFiles = new URL(isBundled ? 'bull-board' : '../../node_modules/@bull-board/ui', import.meta.url);
const webFonts = /<link href="https:[^>]*>/;

/** Read-only: pausing or emptying a queue here would stop the pool with nothing in `status` to say so. */
export function addBullBoard(app: FastifyInstance, sources: PageSources): void {
  const { reconcile, timers } = sources.backend.jobs;
  const queues = [
    new BullMQAdapter(reconcile, { readOnlyMode: true, description: 'Keys that are due for a pass.' }),
    new BullMQAdapter(timers, { readOnlyMode: true, description: 'Passes to come, each named for its reason.' }),
  ];
  for (const queue of queues) {
    queue.setFormatter('name', ({ name, data }: { name: string; data?: KeyJob }) =>
      data?.key.startsWith(`${name}/`) ? data.key : `${name} · ${data?.key}`,
    );
  }
  const serverAdapter = new FastifyAdapter();
  const logo = '/assets/logo.svg';
  const uiConfig = {
    boardTitle: 'Millwright',
    boardLogo: { path: logo },
    favIcon: { default: logo, alternative: logo },
    miscLinks: [{ text: 'Fleet', url: '/' }],
  };
  createBullBoard({ queues, serverAdapter, options: { uiBasePath: fileURLToPath(uiFiles), uiConfig } });

  // The board cannot know that a namespace is paused, so it shows the notices of the other pages.
  const notices = (): Promise<object> =>
    read(sources, undefined).then(
      ({ frame }) => frame,
      ({ message }: Error) => ({ notices: [{ title: 'Not available', text: message }] }),
    );
  app.get('/notices', async (_, reply) => sendPage(reply, 'notices', await notices()));

  app.register(async (board) => {
    board.addHook('onSend', async (_request, reply, body) => {
      if (typeof body !== 'string' || !String(reply.getHeader('content-type')).startsWith('text/html')) return body;
      const banner = render('board', await notices());
      // Its page would tell a font server about every visit.
      return body.replace(webFonts, '').replace('</body>', (end) => banner + end);
    });
    board.register(serverAdapter.setBasePath('/queues').registerPlugin(), { prefix: '/queues' });
  });
}
