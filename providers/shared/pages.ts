import { DriverError } from '../errors.ts';

export interface Page<T> {
  readonly items: readonly T[];
  /** Absent on the last page. An empty page may have one. */
  readonly next?: string | undefined;
}

const mostPages = 500;
export const mostListed = 50_000;

/** Gives every item or fails, never some. Keep the items small: they are all held at once. */
export async function allPages<T>(what: string, read: (next: string | undefined) => Promise<Page<T>>): Promise<T[]> {
  const all: T[] = [];
  const seen = new Set<string>();
  for (let page = await read(undefined); ; page = await read(page.next)) {
    if (all.length + page.items.length > mostListed) {
      throw new DriverError('Unavailable', `${what}: the list has more than ${mostListed} entries`);
    }
    all.push(...page.items);
    if (!page.next) return all;
    if (seen.has(page.next)) throw new DriverError('Unavailable', `${what}: the pages go round in a circle`);
    if (seen.add(page.next).size >= mostPages) {
      throw new DriverError('Unavailable', `${what}: the list has more than ${mostPages} pages`);
    }
  }
}
