import { fileURLToPath } from 'node:url';
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { FastifyAdapter } from '@bull-board/fastify';
import type { FastifyInstance } from 'fastify';
import type { Jobs, KeyJob } from '../../queue/redis/jobs.ts';

const isBundled = !import.meta.url.endsWith('.ts');
const uiFiles = new URL(isBundled ? 'bull-board' : '../../node_modules/@bull-board/ui', import.meta.url);
const webFonts = /<link href="https:[^>]*>/;

/** Read-only: pausing or emptying a queue here would stop the pool with nothing in `status` to say so. */
export function addBullBoard(app: FastifyInstance, { reconcile, timers }: Jobs): void {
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

  app.register(async (board) => {
    // Its page would tell a font server about every visit.
    board.addHook('onSend', async (_request, _reply, body) =>
      typeof body === 'string' ? body.replace(webFonts, '') : body,
    );
    board.register(serverAdapter.setBasePath('/queues').registerPlugin(), { prefix: '/queues' });
  });
}
