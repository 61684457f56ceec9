/** Reads what an API server sends, within its limits, and believes none of it unchecked. */
import type { Dispatcher } from 'undici';
import { minute, second } from '../kinds/duration.ts';
import type { KubeObject } from '../kinds/meta.ts';
import type { Resource } from '../kinds/resources.ts';
import { KubeError, type StatusCause } from './errors.ts';
import { inMebibytes, overLimit } from './limits.ts';

type Response = Dispatcher.ResponseData;

interface Status {
  kind?: string;
  reason?: unknown;
  message?: unknown;
  details?: { name?: string; causes?: StatusCause[] };
}

const newline = 10;
const longestStatusBytes = 16 * 1024;
const longestRetryAfterMs = 5 * minute;

/** What a server says when it refuses a watch. Undefined if that is too long to be a Status. */
export async function readStatus({ body }: Response): Promise<unknown> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of body as AsyncIterable<Buffer>) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > longestStatusBytes) return undefined;
  }
  return parseJson(bytes);
}

/** Reads no faster than the lines are taken. */
export async function* readLines(server: string, { body }: Response, longestBytes: number): AsyncIterable<Buffer> {
  let parts: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(newline, start) + 1 || chunk.length;
      parts.push(chunk.subarray(start, end));
      bytes += end - start;
      if (bytes > longestBytes) throw overLimit(server, `an event of more than ${inMebibytes(longestBytes)}`);
      start = end;
      if (chunk[end - 1] !== newline) continue;
      yield Buffer.concat(parts, bytes);
      [parts, bytes] = [[], 0];
    }
  }
}

/** A parser's error would quote the reply, which may be a Secret. */
export function parseJson<T>(bytes: Buffer): T | undefined {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}

export function isObject(object: KubeObject | undefined): boolean {
  return typeof object?.metadata?.name === 'string' && object.metadata.name !== '';
}

/** List items lack their kind. Field ownership is often half of an object, and an update without it leaves it as it is. */
export function tidy<T extends KubeObject>({ apiVersion, kind }: Resource<T>, object: T): T {
  const { managedFields: _, ...metadata } = object.metadata as T['metadata'] & { managedFields?: unknown };
  return { ...object, apiVersion, kind, metadata };
}

export function badAnswer(server: string, expected: string): KubeError {
  const message = `${server} answered with something other than ${expected}`;
  return new KubeError({ status: 0, reason: 'BadAnswer', message });
}

export function refusalOf(server: string, code: number, body: unknown, retryAfter?: unknown): KubeError {
  const { reason, message, details }: Status = (body as Status | undefined)?.kind === 'Status' ? (body as Status) : {};
  // A proxy's 404, or that of a kind which is not installed, says nothing about the object.
  const isAboutObject = reason !== 'NotFound' || details?.name !== undefined;
  return new KubeError({
    status: code,
    reason: isAboutObject && reason && typeof reason === 'string' ? reason.slice(0, 100) : 'Refused',
    message: typeof message === 'string' ? message.slice(0, 2000) : `${server} answered ${code}`,
    causes: Array.isArray(details?.causes) ? details.causes.filter(Boolean).slice(0, 20) : undefined,
    retryAfterMs: Math.min(Math.max(0, Number(retryAfter) * second), longestRetryAfterMs) || undefined,
  });
}
