export type IntOrString = number | string;

const largestInt32 = 2 ** 31 - 1;

/** Resolves a count or a percentage of `total`. Gives undefined for anything else, or for a result beyond int32. */
export function resolveIntOrString(
  value: IntOrString | undefined,
  total: number,
  rounding: 'up' | 'down',
): number | undefined {
  const round = rounding === 'up' ? Math.ceil : Math.floor;
  const isPercentage = typeof value === 'string' && /^[+-]?\d+%$/.test(value);
  const count = isPercentage ? round((Number.parseInt(value, 10) * total) / 100) : value;
  if (typeof count !== 'number' || !Number.isInteger(count) || Math.abs(count) > largestInt32) return undefined;
  return count + 0;
}
