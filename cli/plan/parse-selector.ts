import type { LabelSelector } from '../../kube/kinds/fields.ts';

/** The inverse of `formatSelector`. */
export function parseSelector(text: string): LabelSelector {
  const terms = text.split(/,(?![^(]*\))/).filter(Boolean);
  const matchExpressions = terms.map((term) => {
    const [, negated, key = '', sign, list = ''] = /^(!?)([^!= ]+)(?:(!?=| in | notin )\(?([^)]*))?/.exec(term) ?? [];
    if (!sign) return { key, operator: negated ? 'DoesNotExist' : 'Exists' };
    return { key, operator: sign === '=' || sign === ' in ' ? 'In' : 'NotIn', values: list.split(',') };
  });
  return { matchExpressions };
}
