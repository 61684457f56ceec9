/** Carries the SDK's requests. Its own handler knows no proxy, and reads an answer of any size. */
import { request } from 'undici';
import { publicAgent, withLastCheck } from '../shared/agents.ts';
import { tooLarge } from '../shared/rest.ts';

/** EC2 and STS take every parameter in the body. */
interface SdkRequest {
  readonly method: string;
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
  readonly headers: Record<string, string>;
  readonly body?: string;
}

interface SdkResponse {
  readonly statusCode: number;
  readonly headers: Record<string, string>;
  readonly body: Uint8Array;
}

/** The SDK hands the options of a command on to its handler. */
export interface SendOptions {
  readonly abortSignal: AbortSignal;
  readonly checkDeadline: (() => void) | undefined;
}

async function handle(
  { method, protocol, hostname, port, path, headers, body }: SdkRequest,
  { abortSignal: signal, checkDeadline }: Partial<SendOptions> = {},
): Promise<{ response: SdkResponse }> {
  const url = `${protocol}//${hostname}${port ? `:${port}` : ''}${path}`;
  try {
    const dispatcher = withLastCheck(publicAgent, checkDeadline);
    const reply = await request(url, { method, headers, body, signal, dispatcher });
    const received = Object.fromEntries(Object.entries(reply.headers).map(([name, value]) => [name, `${value}`]));
    return { response: { statusCode: reply.statusCode, headers: received, body: await reply.body.bytes() } };
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'UND_ERR_RES_EXCEEDED_MAX_SIZE' ? tooLarge('AWS') : error;
  }
}

export const requestHandler = { handle };
