/** Undoes the ways in which text gets quoted. Strings here hold one byte in each character, so binary data fits too. */
import { isAscii, isUtf8 } from 'node:buffer';
import { gunzipSync } from 'node:zlib';

const deepestNesting = 4;
const largestUnpackedBytes = 4 * 2 ** 20;

export const toBytes = (text: string): string => Buffer.from(text).toString('latin1');
export const fromBytes = (bytes: string): string => Buffer.from(bytes, 'latin1').toString();

const byte = (digits: string, base: number): string => String.fromCharCode(Number.parseInt(digits, base) & 0xff);
const character = (code: number): string => toBytes(String.fromCodePoint(Math.min(code, 0x10ffff)));
const entities: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

/** Backslash, percent and XML escapes, however often each was applied. */
export function withoutEscapes(bytes: string, depth = deepestNesting): string {
  const plain = bytes
    .replace(/\\{2,}/g, '\\')
    .replace(/(?:\\u[\da-f]{4})+/gi, (units) => toBytes(JSON.parse(`"${units.toLowerCase()}"`)))
    .replace(/(?:\\x|%)([\da-f]{2})/gi, (_, hex) => byte(hex, 16))
    .replace(/\\([0-3][0-7]{2})/g, (_, octal) => byte(octal, 8))
    .replace(/\\[nrt]/g, '\n')
    .replace(/\\(["'/])/g, '$1')
    .replace(/&#(x[\da-f]{1,6}|\d{1,7});/gi, (_, code) => character(Number(`0${code}`)))
    .replace(/&(amp|lt|gt|quot|apos);/g, (_, name) => entities[name] ?? '');
  return plain === bytes || depth === 1 ? plain : withoutEscapes(plain, depth - 1);
}

export interface Encoded {
  readonly start: number;
  readonly end: number;
  /** A quote may begin in the middle of a byte, so there is one reading for each alignment. */
  readonly readings: readonly string[];
}

const encodings: readonly (readonly [RegExp, (run: string) => Buffer[]])[] = [
  [/[\w+/-]{6}[\w+/\r\n-]*=*/g, (run) => [0, 1, 2, 3].map((skip) => Buffer.from(run.slice(skip), 'base64'))],
  [
    /[\da-f]{2}(?:[\da-f]|(?:[ :]|,? ?0x)[\da-f]{2}){3,4096}/gi,
    (run) => [0, 1].map((skip) => Buffer.from(run.replace(/0x|[ :,]/gi, '').slice(skip), 'hex')),
  ],
  [/\b\d{1,3}(?:[, ]{1,2}\d{1,3}){3,4096}/g, (run) => [Buffer.from(run.split(/\D+/).map(Number))]],
];

/** The stretches that could be base64, hexadecimal or a list of byte values. */
export function encodedIn(bytes: string): Encoded[] {
  return encodings.flatMap(([pattern, decode]) =>
    [...bytes.matchAll(pattern)].map(({ 0: run, index: start }) => ({
      start,
      end: start + run.length,
      readings: decode(run).map((reading) => reading.toString('latin1')),
    })),
  );
}

/** The data and what is packed in it: user data may be compressed, and carries its files in base64. */
export function* unpacked(data: Buffer, depth = 3): Generator<string> {
  const bytes = withoutEscapes(gunzipped(data).toString('latin1'));
  yield bytes;
  if (depth === 1) return;
  for (const [run] of bytes.matchAll(/[A-Za-z\d+/]{12}[A-Za-z\d+/\n]*/g)) {
    const file = Buffer.from(run, 'base64');
    // Every long word can be decoded too, but gives neither text nor an archive.
    if (isGzip(file) || isUtf8(file) || isAscii(file.subarray(0, 9))) yield* unpacked(file, depth - 1);
  }
}

const isGzip = (data: Buffer): boolean => data[0] === 0x1f && data[1] === 0x8b;

function gunzipped(data: Buffer): Buffer {
  if (!isGzip(data)) return data;
  try {
    return Buffer.concat([gunzipSync(data, { maxOutputLength: largestUnpackedBytes }), data]);
  } catch {
    return data;
  }
}
