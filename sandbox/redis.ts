import { Redis } from 'ioredis';
import type { Child, Children } from './children.ts';
import { loopback } from './loopback.ts';
import { freePort } from './ports.ts';

/** A Redis that keeps nothing on disk. */
export async function startRedis(children: Children, program: string, dir: string): Promise<Child & { url: string }> {
  const port = await freePort();
  const args = ['--bind', loopback, '--port', String(port), '--dir', dir, '--save', '', '--appendonly', 'no'];
  // Redis refuses to start under a locale that is named but not installed.
  const child = children.start('redis', { program, args, env: { LC_ALL: 'C' } });
  const url = `redis://${loopback}:${port}`;
  await children.ready(child, () => answersPing(url));
  return { ...child, url };
}

async function answersPing(url: string): Promise<boolean> {
  const redis = new Redis(url, { retryStrategy: null, commandTimeout: 5000 }).on('error', () => {});
  try {
    return (await redis.ping()) === 'PONG';
  } finally {
    redis.disconnect();
  }
}
