import type { Query } from '../../../kube/client/api.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import type { Resource } from '../../../kube/kinds/resources.ts';
import { refusal } from './refusal.ts';

type Filter = (object: KubeObject) => boolean;

/** Reads selectors from their text, and so checks `formatSelector` instead of sharing its mistakes. */
export function filterFor(resource: Resource, { namespace, labelSelector, fieldSelector }: Query): Filter {
  const filters = [...terms(labelSelector).map(labelFilter), ...terms(fieldSelector).map(fieldFilter(resource))];
  if (namespace && resource.namespaced) filters.unshift(({ metadata }) => metadata.namespace === namespace);
  return (object) => filters.every((filter) => filter(object));
}

function terms(selector: string | undefined): string[] {
  return selector ? selector.split(/,(?![^(]*\))/).map((term) => term.trim()) : [];
}

function labelFilter(term: string): Filter {
  const match = /^(!?)([-\w./]+)(?:(==?|!=)([-\w.]*)| +(in|notin) +\(([-\w., ]*)\))?$/.exec(term);
  if (!match) throw refusal('BadRequest', `unable to parse requirement: ${term}`);
  const [, absent, key = '', sign, value, word, list] = match;
  const values = (value ?? list)?.split(',').map((each) => each.trim());
  const negated = absent === '!' || sign === '!=' || word === 'notin';
  return ({ metadata: { labels = {} } }) =>
    negated !== (Object.hasOwn(labels, key) && (values?.includes(labels[key] ?? '') ?? true));
}

const everyKind = ['metadata.name', 'metadata.namespace'];
const selectableFields: Record<string, string[]> = {
  Pod: ['spec.nodeName', 'status.phase'],
  Secret: ['type'],
  Event: ['reason', 'type', ...['kind', 'namespace', 'name', 'uid'].map((field) => `involvedObject.${field}`)],
};

const fieldFilter =
  ({ kind }: Resource) =>
  (term: string): Filter => {
    const [, path = '', sign, value] = /^([\w.]+)(==?|!=)(.*)$/.exec(term) ?? [];
    if (!everyKind.includes(path) && !selectableFields[kind]?.includes(path)) {
      throw refusal('BadRequest', `field label not supported: ${path}`);
    }
    const steps = path.split('.');
    return (object) => (sign === '!=') !== ((steps.reduce(descend, object) ?? '') === value);
  };

function descend(value: unknown, field: string): unknown {
  return (value as Record<string, unknown> | undefined)?.[field];
}
