import type { LabelSelector } from '../kinds/fields.ts';
import type { Labels } from '../kinds/meta.ts';

type Expression = NonNullable<LabelSelector['matchExpressions']>[number];

/** An absent selector matches nothing and an empty one everything, as in Kubernetes. */
export function selects(selector: LabelSelector | undefined, labels: Labels | undefined): boolean {
  return selector !== undefined && expressionsOf(selector).every((each) => accepts(each, labels ?? {}));
}

export function isEmptySelector(selector: LabelSelector): boolean {
  return expressionsOf(selector).length === 0;
}

/** The form that a list request takes. The selector must be valid, or its text could say more than it does. */
export function formatSelector(selector: LabelSelector): string {
  const problem = selectorProblem(selector);
  if (problem) throw new Error(`invalid selector: ${problem}`);
  return expressionsOf(selector).map(formatExpression).join(',');
}

export function selectorProblem(selector: LabelSelector): string | undefined {
  return expressionsOf(selector).map(expressionProblem).find(Boolean);
}

const labelValue = /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/;
const labelKey = /^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;

export function isLabelKey(text: string): boolean {
  return labelKey.test(text);
}

export function isLabelValue(text: string): boolean {
  return labelValue.test(text);
}

function expressionsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Expression[] {
  const pairs = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  return [...pairs, ...matchExpressions];
}

function accepts({ key, operator, values = [] }: Expression, labels: Labels): boolean {
  const present = Object.hasOwn(labels, key);
  const listed = present && values.includes(labels[key] ?? '');
  if (operator === 'In') return listed;
  if (operator === 'NotIn') return !listed;
  if (operator === 'Exists') return present;
  return operator === 'DoesNotExist' && !present;
}

function formatExpression({ key, operator, values = [] }: Expression): string {
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values[0]}`;
  return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
}

function expressionProblem({ key, operator, values = [] }: Expression): string | undefined {
  if (!isLabelKey(key)) return `${JSON.stringify(key)} is not a label key`;
  const bad = values.find((value) => !isLabelValue(value));
  if (bad !== undefined) return `${JSON.stringify(bad)} is not a label value`;
  if (operator === 'In' || operator === 'NotIn') return values.length > 0 ? undefined : `${operator} needs values`;
  if (operator === 'Exists' || operator === 'DoesNotExist') {
    return values.length === 0 ? undefined : `${operator} takes no values`;
  }
  return `${JSON.stringify(operator)} is not one of In, NotIn, Exists, DoesNotExist`;
}
