/**
 * Machine names follow from the set's UID and a number, so a create that is repeated collides instead of making a
 * second machine. The set's counter is the lowest number that may still be used.
 */
import fnv1a from '@sindresorhus/fnv1a';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { setAnnotation } from '../../kube/rules/metadata.ts';
import { integerAnnotation } from '../../kube/rules/replication.ts';

/** Kubernetes' own alphabet for generated names, which cannot spell words. */
const alphabet = 'bcdfghjklmnpqrstvwxz2456789';
const suffixLength = 5;
const suffixes = alphabet.length ** suffixLength;
/** Shares no factor with the number of suffixes, so a set uses every one of them before any comes back. */
const stride = 8_868_113;
const longestPrefix = 58;
/** Creates that failed in one wave leave gaps among the used numbers, but none as long as this. */
const longestGap = 64;

export interface NameSet {
  has(name: string): boolean;
}

function namer({ metadata }: MachineSet): (number: number) => string {
  const prefix = `${metadata.name}-`.slice(0, longestPrefix);
  const start = Number(fnv1a(metadata.uid, { size: 32 }));
  return (number) => {
    const code = (start + (number % suffixes) * stride) % suffixes;
    const digits = [...code.toString(alphabet.length).padStart(suffixLength, '0')];
    return prefix + digits.map((digit) => alphabet[Number.parseInt(digit, alphabet.length)]).join('');
  };
}

function counterOf(set: MachineSet): number {
  return Math.max(0, integerAnnotation(set, OwnAnnotation.nameCounter) ?? 0);
}

export function freeNames(set: MachineSet, taken: NameSet, count: number): string[] {
  const nameFor = namer(set);
  const names: string[] = [];
  for (let number = counterOf(set); names.length < count; number++) {
    if (!taken.has(nameFor(number))) names.push(nameFor(number));
  }
  return names;
}

/**
 * Moves the counter past the names in use, so that they do not come back once their machines are gone. A create that
 * timed out may yet land in a gap among them, so the counter crosses one only to get past a name in `retired`.
 */
export function raiseCounter(draft: MachineSet, taken: NameSet, retired?: NameSet): void {
  const nameFor = namer(draft);
  let next = counterOf(draft);
  for (let number = next, end = next; number <= end + longestGap; number++) {
    const name = nameFor(number);
    if (!taken.has(name)) continue;
    end = number + 1;
    if (number === next || retired?.has(name)) next = end;
  }
  if (next > counterOf(draft)) setAnnotation(draft, OwnAnnotation.nameCounter, String(next));
}
