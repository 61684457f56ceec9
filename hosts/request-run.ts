import { request } from 'undici';
import { minute } from '../kube/kinds/duration.ts';
import { longestRunMs } from '../webhooks/reconcile.ts';

/** Ends when the bounded run does. `fetch` would give up after five minutes. */
export async function requestRun(url: string, token: string | undefined): Promise<void> {
  const headers = { authorization: `Bearer ${token}` };
  const { statusCode, body } = await request(url, { method: 'POST', headers, headersTimeout: longestRunMs + minute });
  await body.dump();
  if (statusCode >= 300) throw new Error(`--reconcile-url answered ${statusCode}`);
}
