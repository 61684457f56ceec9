/**
 * Clouds quote what they object to: whole or in part, escaped or encoded. So text is compared with the secrets by its
 * letters and digits alone, after decoding both, and any eight in a row that they share are removed.
 */
import type { SecretData } from '../driver.ts';
import { cloudWords } from './cloud-words.ts';
import { encodedIn, fromBytes, toBytes, type Unpacked, unpacked, withoutEscapes } from './encodings.ts';

type Span = readonly [start: number, end: number];

const window = 8;
const shortestValue = 4;
const longestMessage = 1000;
const longestPublicPhrase = 8;
const mark = '[redacted]';
const word = /[a-z\d\x80-\xff]+/gi;

const lettersOf = (bytes: string): string => bytes.replace(/[^a-z\d\x80-\xff]+/gi, '').toLowerCase();
const wordsOf = (bytes: string): string[] => bytes.toLowerCase().match(word) ?? [];

/** Makes a message fit for a status or a log. `known` is what its readers can see anyway, such as the class. */
export function redact(message: string, secret: SecretData, known: unknown = ''): string {
  if (!Object.values(secret).every((value) => lettersIn(value).isComplete)) {
    return `${mark}: the class's Secret unpacks to more than can be searched`;
  }
  const cleaned = removeSecrets(message.slice(0, 4 * longestMessage), secret, known);
  return cleaned.replace(/[A-Za-z\d+/]{40,}=*/g, (run) => (isOpaque(run) ? mark : run)).slice(0, longestMessage);
}

/** It could be a secret in an encoding that we cannot undo. Names and paths change letter case far less often. */
function isOpaque(run: string): boolean {
  return (run.match(/[a-z](?=[A-Z])|\d(?=\D)|\D(?=\d)/g)?.length ?? 0) > run.length / 5;
}

/** Text with no secret in it comes back exactly as it was, so this also suits what a provider will read again. */
export function removeSecrets(text: string, secret: SecretData, known: unknown = ''): string {
  const bytes = withoutEscapes(toBytes(text));
  const encoded = encodedIn(bytes).map((each) => ({ ...each, readings: each.readings.flatMap(withInnerReadings) }));
  const shared = windowsInSecret([bytes, ...encoded.flatMap(({ readings }) => readings)], secret);
  const values = Object.values(secret)
    .filter(({ length }) => length <= bytes.length)
    .map((value) => withoutEscapes(value.toString('latin1')).trim())
    .filter(({ length }) => length >= shortestValue);
  const holdsSecret = (reading: string): boolean =>
    values.some((value) => reading.includes(value)) || windowsOf(reading).some((each) => shared.has(each));
  const isSecret = ([start, end]: Span): boolean => !isPublic(bytes.slice(start, end), known);

  const spans = [
    ...values.flatMap((value) => occurrences(bytes, value).filter((span) => value.length >= window || isSecret(span))),
    ...sharedRuns(bytes, shared).filter(isSecret),
    ...encoded.filter(({ readings }) => readings.some(holdsSecret)).map(({ start, end }): Span => [start, end]),
  ];
  return spans.length === 0 ? text : fromBytes(blankOut(bytes, spans));
}

function withInnerReadings(reading: string): string[] {
  const plain = withoutEscapes(reading);
  return [plain, ...encodedIn(plain).flatMap(({ readings }) => readings)];
}

function windowsOf(bytes: string): string[] {
  const letters = lettersOf(bytes);
  return Array.from({ length: letters.length - window + 1 }, (_, at) => letters.slice(at, at + window));
}

/** Machines of one class share their Secret's buffers, and every one of them gets several answers to clean. */
const knownForms = new WeakMap<Buffer, Unpacked>();

function lettersIn(value: Buffer): Unpacked {
  const known = knownForms.get(value);
  if (known) return known;
  const { forms, isComplete } = unpacked(value);
  const letters = { forms: forms.map(lettersOf), isComplete };
  knownForms.set(value, letters);
  return letters;
}

/** One scan of the secret, which can be a megabyte. Most places are ruled out by a number, without making a string. */
function windowsInSecret(texts: readonly string[], secret: SecretData): Set<string> {
  const wanted = new Set(texts.flatMap(windowsOf));
  const startOf = (letters: string, at: number): number =>
    ((letters.charCodeAt(at) << 7) ^ (letters.charCodeAt(at + 1) << 3) ^ letters.charCodeAt(at + 2)) & 0xfff;
  const starts = new Uint8Array(2 ** 12);
  for (const each of wanted) starts[startOf(each, 0)] = 1;
  const found = new Set<string>();
  for (const value of wanted.size > 0 ? Object.values(secret) : []) {
    for (const letters of lettersIn(value).forms) {
      for (let at = 0; at + window <= letters.length; at++) {
        const candidate = starts[startOf(letters, at)] && letters.slice(at, at + window);
        if (candidate && wanted.has(candidate)) found.add(candidate);
      }
    }
  }
  return found;
}

/** A short value counts only as a word of its own. */
function occurrences(bytes: string, value: string): Span[] {
  const spans: Span[] = [];
  for (let start = bytes.indexOf(value); start >= 0; start = bytes.indexOf(value, start + value.length)) {
    const end = start + value.length;
    if (value.length >= window || !lettersOf(`${bytes[start - 1] ?? ''}${bytes[end] ?? ''}`)) spans.push([start, end]);
  }
  return spans;
}

function sharedRuns(bytes: string, shared: ReadonlySet<string>): Span[] {
  if (shared.size === 0) return [];
  const places = [...bytes.matchAll(/[a-z\d\x80-\xff]/gi)].map(({ index }) => index);
  const spanOf = (at: number): Span => [places[at] ?? 0, (places[at + window - 1] ?? 0) + 1];
  return merged(windowsOf(bytes).flatMap((each, at) => (shared.has(each) ? [spanOf(at)] : []))).map((span) =>
    withoutStrayEnds(bytes, span),
  );
}

/** A few letters of a neighbouring word match by chance, and that word may be the error's code. */
function withoutStrayEnds(bytes: string, [start, end]: Span): Span {
  const run = bytes.slice(start, end);
  const head = lettersOf(bytes[start - 1] ?? '') && /^[a-z\d]{1,3}[^a-z\d\x80-\xff]+/i.exec(run)?.[0];
  const tail = lettersOf(bytes[end] ?? '') && /[^a-z\d\x80-\xff][a-z\d]{1,3}$/i.exec(run)?.[0];
  return [start + (head?.length ?? 0), end - (tail?.length ?? 0)];
}

/** Whether a run has only words that are no secret. It may begin or end inside a word. */
function isPublic(run: string, known: unknown): boolean {
  const vocabulary = [...cloudWords, ...wordsOf(toBytes(JSON.stringify(known)))];
  const words = wordsOf(run);
  const isOrdinary = (each: string, at: number): boolean =>
    at === 0 || at === words.length - 1
      ? each.length < 3 || vocabulary.some((whole) => whole.includes(each))
      : vocabulary.includes(each);
  return words.some(({ length }) => length >= 3) && words.length <= longestPublicPhrase && words.every(isOrdinary);
}

function merged(spans: readonly Span[]): Span[] {
  const joined: [number, number][] = [];
  for (const [start, end] of spans.toSorted(([a], [b]) => a - b)) {
    const last = joined.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

function blankOut(bytes: string, spans: readonly Span[]): string {
  return merged(spans).reduceRight((text, [start, end]) => text.slice(0, start) + mark + text.slice(end), bytes);
}
