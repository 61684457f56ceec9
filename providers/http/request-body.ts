import { Readable } from 'node:stream';
import type { ClassRequest } from '../driver.ts';

/** A multiple of three, so that the pieces' base64 can be joined. */
const pieceBytes = 48 * 1024;

/** Large secrets are encoded as the socket takes them, so that a burst of calls holds no copy of its user data. */
export function encodeRequest(
  { machineClass, secret, checkDeadline }: ClassRequest,
  fields: object,
): { readonly length: number; readonly body: string | Readable } {
  const values = Object.entries(secret).flatMap(([key, value], n) => [
    `${n ? ',' : ''}${JSON.stringify(key)}:"`,
    value,
    '"',
  ]);
  const parts = [`${JSON.stringify({ machineClass, ...fields }).slice(0, -1)},"secret":{`, ...values, '}}'];
  const length = parts.reduce(
    (sum, part) => sum + (typeof part === 'string' ? Buffer.byteLength(part) : 4 * Math.ceil(part.length / 3)),
    0,
  );
  if (length <= pieceBytes) return { length, body: [...piecesOf(parts)].join('') };
  return { length, body: Readable.from(piecesOf(parts, checkDeadline), { objectMode: false }) };
}

/** A body that breaks off has no effect, so one that is still being sent at the deadline is not finished. */
function* piecesOf(parts: readonly (string | Buffer)[], checkDeadline?: () => void): Generator<string> {
  for (const part of parts) {
    checkDeadline?.();
    if (typeof part === 'string') yield part;
    else for (let at = 0; at < part.length; at += pieceBytes) yield part.toString('base64', at, at + pieceBytes);
  }
}
