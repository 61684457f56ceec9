/** Long lists come a page at a time. */
import type { Excerpt } from '../fleet/wording.ts';

export type Query = Readonly<Partial<Record<string, string>>>;

export interface Page<T> extends Excerpt<T> {
  /** The number of items on earlier pages. */
  readonly start: number;
  readonly previous?: string | undefined;
  readonly next?: string | undefined;
}

/** A page beyond the end gives the last, since a list can shrink while it is being looked at. */
export function pageOf<T>(items: readonly T[], size: number, query: Query, parameter = 'page'): Page<T> {
  const pages = Math.max(1, Math.ceil(items.length / size));
  const page = Math.min(Math.max(1, Math.floor(Number(query[parameter])) || 1), pages);
  const start = (page - 1) * size;
  const shown = items.slice(start, start + size);
  const link = (to: number): string | undefined =>
    to >= 1 && to <= pages ? linkTo({ ...query, [parameter]: String(to) }) : undefined;
  const more = items.length - start - shown.length;
  return { count: items.length, shown, more, start, previous: link(page - 1), next: link(page + 1) };
}

export function linkTo(query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]);
  return `?${new URLSearchParams(given)}`;
}
