/** Times, counts and foreign text, put the same way on a terminal and on a page. */
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import type { Consent } from '../../kube/rules/consent.ts';

const units = [
  { name: 'd', ms: 24 * hour },
  { name: 'h', ms: hour },
  { name: 'm', ms: minute },
  { name: 's', ms: second },
] as const;

/** A length of time in its two largest units, as kubectl shows an age: `45s`, `3m20s`, `2d4h`. */
export function span(ms: number): string {
  const index = units.findIndex((unit) => ms >= unit.ms);
  const large = units[index];
  if (!large) return '0s';
  const small = units[index + 1];
  const rest = small ? Math.floor((ms % large.ms) / small.ms) : 0;
  return `${Math.floor(ms / large.ms)}${large.name}${rest > 0 ? `${rest}${small?.name}` : ''}`;
}

/** `in 5m`, `now` or `5m ago`. */
export function relative(at: number, now: number): string {
  if (Math.abs(at - now) < second) return 'now';
  return at > now ? `in ${span(at - now)}` : `${span(now - at)} ago`;
}

export function figure(count: number): string {
  return count.toLocaleString('en-US');
}

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function stateText({ state, message, command }: Consent, isHibernated = false): string {
  return `${state}${isHibernated ? ' (hibernated)' : ''}. ${message} To change that: ${command}`;
}

/** The start of a list, and how much was left out. */
export interface Excerpt<T> {
  readonly count: number;
  readonly shown: readonly T[];
  readonly more: number;
}

export function excerpt<T>(items: readonly T[], limit: number): Excerpt<T> {
  return { count: items.length, shown: items.slice(0, limit), more: Math.max(0, items.length - limit) };
}

/** Controls can drive a terminal, and direction marks can reorder the text around them. */
export const unprintable = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

export function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

export function printable(text: string): string {
  return text.replace(/\r?\n|\t/g, ' ').replace(unprintable, escapeCharacter);
}

/** A copy of plain data in which every string and key is printable, so that no renderer can forget one. */
export function printableCopy<T>(data: T): T {
  if (typeof data === 'string') return printable(data) as T;
  if (Array.isArray(data)) return data.map(printableCopy) as T;
  if (typeof data !== 'object' || data === null) return data;
  return Object.fromEntries(Object.entries(data).map(printableCopy)) as T;
}
