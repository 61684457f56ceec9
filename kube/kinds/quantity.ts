/** Kubernetes quantities, such as `1Gi`, `500m` or `12e6`. */

export type Quantity = number | string;

const decimal = String.raw`(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)`;
export const quantityPattern = new RegExp(`^([+-]?)(${decimal})(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?${decimal}))?$`);

const powerOfTen: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const longestText = 100;
const largestExponent = 100;

/** The exact value in billionths, rounded away from zero as Kubernetes does. */
export function parseQuantity(quantity: Quantity): bigint | undefined {
  const text = String(quantity);
  const match = text.length <= longestText ? quantityPattern.exec(text) : null;
  if (!match) return undefined;
  const [, sign, number = '', binary, metric, exponent] = match;
  const [whole = '', fraction = ''] = number.split('.');
  const power = metric ? (powerOfTen[metric] ?? 0) : Number(exponent ?? 0);
  if (!Number.isInteger(power) || Math.abs(power) > largestExponent) return undefined;

  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary.charAt(0)) + 1 : 0);
  const shift = power + 9 - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  const size = shift >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  return sign === '-' ? -size : size;
}

export function sameQuantity(a: Quantity | undefined, b: Quantity | undefined): boolean {
  if (a === b) return true;
  if (a === undefined || b === undefined) return false;
  const value = parseQuantity(a);
  return value !== undefined && value === parseQuantity(b);
}
