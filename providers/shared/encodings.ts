/** Undoes the ways in which text gets quoted. Strings here hold one byte in each character, so binary data fits too. */
import { isAscii, isUtf8 } from 'node:buffer';
import { constants, gunzipSync } from 'node:zlib';

const deepestNesting = 4;
const largestUnpackedBytes = 8 * 2 ** 20;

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

export interface Unpacked {
  readonly forms: readonly string[];
  /** False if an archive was too large to unpack. */
  readonly isComplete: boolean;
}

/** The data and what is packed in it: user data may be compressed, and carries its files in base64. */
export function unpacked(data: Buffer): Unpacked {
  const forms: string[] = [];
  let isComplete = true;
  // One budget for all archives, or a small Secret could unpack to gigabytes.
  let bytesLeft = Math.min(16 * data.length + 2 ** 16, largestUnpackedBytes);
  const gunzipped = (archive: Buffer): Buffer | undefined => {
    try {
      // An archive whose end was missed is still read as far as it goes.
      return isComplete
        ? gunzipSync(archive, { maxOutputLength: bytesLeft, finishFlush: constants.Z_SYNC_FLUSH })
        : undefined;
    } catch (error) {
      if (error instanceof RangeError) isComplete = false;
      return undefined;
    }
  };
  const add = (file: Buffer, depth: number): void => {
    const bytes = withoutEscapes(file.toString('latin1'));
    forms.push(bytes);
    const content = isGzip(file) ? gunzipped(file) : undefined;
    bytesLeft -= content?.length ?? 0;
    if (depth === 0) return;
    if (content) add(content, depth - 1);
    for (const [run] of bytes
      .replace(/\r?\n(?<=[A-Za-z\d+/]{60}\r?\n) */g, '')
      .matchAll(/[A-Za-z\d+/]{12}[A-Za-z\d+/]*/g)) {
      const inner = Buffer.from(run, 'base64');
      // Every long word can be decoded too, but gives neither text nor an archive.
      if (isGzip(inner) || isUtf8(inner) || isAscii(inner.subarray(0, 9))) add(inner, depth - 1);
    }
  };
  add(data, deepestNesting);
  return { forms, isComplete };
}

const isGzip = (data: Buffer): boolean => data[0] === 0x1f && data[1] === 0x8b && data[2] === 8;
