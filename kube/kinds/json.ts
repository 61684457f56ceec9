/** Kubernetes objects are plain JSON, for which these are several times as fast as Node's general ones. */

type Fields = Record<string, unknown>;

const isTree = (value: unknown): value is Fields => typeof value === 'object' && value !== null;

/** A deep copy. Fields that are undefined are left out, as they are on the wire. */
export function copyOf<T>(value: T): T {
  if (!isTree(value)) return value;
  if (Array.isArray(value)) return value.map(copyOf) as T;
  const copy: Fields = {};
  for (const key in value) {
    // Assigning this one would set the copy's prototype.
    if (key === '__proto__') return JSON.parse(JSON.stringify(value));
    if (value[key] !== undefined) copy[key] = copyOf(value[key]);
  }
  return copy as T;
}

/** Whether both would arrive as the same value: the order of fields does not count, nor do undefined ones. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (!isTree(a) || !isTree(b) || Array.isArray(a) !== Array.isArray(b)) return false;
  if (Array.isArray(a)) return a.length === b.length && a.every((item, index) => sameJson(item, b[index]));
  let unmatched = 0;
  for (const key in b) if (b[key] !== undefined) unmatched++;
  for (const key in a) {
    if (a[key] === undefined) continue;
    if (!Object.hasOwn(b, key) || !sameJson(a[key], b[key])) return false;
    unmatched--;
  }
  return unmatched === 0;
}
