/** Flags in the manner of upstream's: Go durations, `--flag=false`, and a variable for each. */
import { InvalidArgumentError, Option } from 'commander';
import { formatDuration, parseDuration } from '../../kube/kinds/duration.ts';

/** `--poll-period` is also `MILLWRIGHT_POLL_PERIOD`. */
export function flag(usage: string, description: string): Option {
  const option = new Option(usage, description);
  return option.env(`MILLWRIGHT_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

export function durationFlag(name: string, description: string, defaultMs: number): Option {
  const shown = formatDuration(defaultMs).replace(/(?<=[hm])(0m)?0s$/, '');
  return flag(`${name} <duration>`, description).argParser(duration).default(defaultMs, shown);
}

export function countFlag(name: string, description: string, fallback?: number, least = 0): Option {
  return flag(`${name} <n>`, description)
    .argParser(wholeNumber(least, 2 ** 31 - 1))
    .default(fallback);
}

export function portFlag(name: string, description: string): Option {
  return flag(`${name} <port>`, description).argParser(wholeNumber(1, 65535));
}

export function switchFlag(name: string, description: string, fallback = false): Option {
  return flag(`${name} [true|false]`, description).preset('true').argParser(boolean).default(fallback);
}

/** May be repeated, and each value may list several with commas, which is how a variable gives more than one. */
export function listFlag<T>(usage: string, description: string, parse: (text: string) => T): Option {
  return flag(usage, description).argParser((text, earlier: T[] | undefined) => [
    ...(earlier ?? []),
    ...text.split(',').map((item) => parse(item.trim())),
  ]);
}

export function expect(condition: unknown, message: string): asserts condition {
  if (!condition) throw new InvalidArgumentError(message);
}

function duration(text: string): number {
  const ms = parseDuration(text);
  expect(ms !== undefined, 'Give a duration such as 90s or 1h30m.');
  expect(ms >= 0, 'It must not be negative.');
  return ms;
}

function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    expect(
      /^\d+$/.test(text) && Number(text) >= least && Number(text) <= most,
      `Give a whole number from ${least} to ${most}.`,
    );
    return Number(text);
  };
}

function boolean(text: string): boolean {
  expect(/^(1|t|true|0|f|false)$/i.test(text), 'Give true or false.');
  return /^[1t]/i.test(text);
}
