/** Colours, columns and wrapping. Renderers take a `Terminal` and return lines, so they can be tested without one. */
import picocolors from 'picocolors';
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import type { Health } from '../../inspect/fleet/concern.ts';
import type { Notice } from '../../inspect/fleet/notices.ts';
import { escapeCharacter, printable, printableCopy, unprintable } from '../../inspect/fleet/wording.ts';
import type { Format } from '../kubectl-flags.ts';

export interface Terminal {
  readonly colors: ReturnType<typeof picocolors.createColors>;
  /** Infinite for a pipe, where a message must stay on one line to be found by grep. */
  readonly width: number;
  readonly now: number;
}

export type Renderer<T> = (data: T, terminal: Terminal) => string[];

export function currentTerminal(): Terminal {
  const { isTTY, columns } = process.stdout;
  return {
    colors: picocolors.createColors(Boolean(isTTY) && process.stdout.hasColors()),
    width: (isTTY && columns) || Number.POSITIVE_INFINITY,
    now: Date.now(),
  };
}

export function linesOf<T>(data: T, render: Renderer<T>, terminal: Terminal): string[] {
  return render(printableCopy(data), terminal);
}

const timeField = /^(at|since|deadline)$|(At|Until)$/;

/** Times are written in RFC 3339, and what JSON allows raw but a terminal would obey is escaped as well. */
export function toJson(data: unknown, indent?: number): string {
  const withTimes = (name: string, value: unknown): unknown =>
    typeof value === 'number' && timeField.test(name) ? new Date(value).toJSON() : value;
  const escapeUnlessLayout = (character: string): string =>
    character === '\n' ? character : escapeCharacter(character);
  return JSON.stringify(data, withTimes, indent).replace(unprintable, escapeUnlessLayout);
}

export function print<T>(data: T, format: Format, render: Renderer<T>): void {
  console.log(format === 'json' ? toJson(data, 2) : linesOf(data, render, currentTerminal()).join('\n'));
}

/** Prints the data as JSON, or else those of the sentences that apply. */
export function report(data: object, format: Format, sentences: readonly (string | false)[]): void {
  print(data, format, () => sentences.filter((sentence) => sentence !== false).map(printable));
}

export function tinted(health: Health, text: string, { colors }: Terminal): string {
  return { good: colors.green, busy: colors.yellow, bad: colors.red }[health](text);
}

export function symbol(health: Health, terminal: Terminal): string {
  return tinted(health, { good: '●', busy: '○', bad: '✗' }[health], terminal);
}

const narrowestText = 30;

/** Wraps text to the terminal, behind `prefix` on the first line and `indent` on the others. */
export function wrapped(text: string, prefix: string, indent: string, { width }: Terminal): string[] {
  const room = Math.max(narrowestText, width - stringWidth(prefix));
  const lines = stringWidth(text) > room ? wrapAnsi(text, room, { hard: true }).split('\n') : [text];
  return lines.map((line, index) => `${index === 0 ? prefix : indent}${line}`.trimEnd());
}

/** Aligns cells as kubectl does. The last column wraps under itself. */
export function columns(rows: readonly (readonly string[])[], terminal: Terminal, margin = ''): string[] {
  const widths = (rows[0] ?? []).map((_, at) =>
    rows.reduce((most, row) => Math.max(most, stringWidth(row[at] ?? '')), 0),
  );
  return rows.flatMap((row) => {
    const cells = row.slice(0, -1).map((cell, at) => cell + ' '.repeat((widths[at] ?? 0) - stringWidth(cell) + 3));
    const prefix = margin + cells.join('');
    return wrapped(row.at(-1) ?? '', prefix, ' '.repeat(stringWidth(prefix)), terminal);
  });
}

export function table(heads: readonly string[], rows: readonly (readonly string[])[], terminal: Terminal): string[] {
  return columns([heads.map(terminal.colors.dim), ...rows], terminal);
}

export function banners(notices: readonly Notice[], terminal: Terminal): string[] {
  const { bold, inverse, red, isColorSupported } = terminal.colors;
  return notices.flatMap(({ title, text }) => {
    const label = isColorSupported ? red(inverse(bold(` ${title.toUpperCase()} `))) : `!! ${title.toUpperCase()} !!`;
    return [...wrapped(bold(text), `${label} `, ' '.repeat(stringWidth(label) + 1), terminal), ''];
  });
}
