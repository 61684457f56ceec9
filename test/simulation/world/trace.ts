import type { Machine } from '../../../kube/kinds/machine.ts';
import type { Change } from './api-server.ts';

export interface Line {
  readonly at: number;
  readonly who: string;
  /** Put into words only if it is ever read. */
  readonly what: string | Change;
}

export function formatLine({ at, who, what }: Line, start: number): string {
  const elapsed = at - start;
  const time = `${Math.floor(elapsed / 3_600_000)}${new Date(elapsed).toISOString().slice(13, 23)}`;
  return `${time}  ${who.padEnd(44)}  ${typeof what === 'string' ? what : describeChange(what)}`;
}

function describeChange({ before, after, object }: Change): string {
  const reference = `${object.kind} ${object.metadata.name}`;
  if (!after) return `${reference} is gone`;
  if (object.kind === 'Event') return `Event ${Reflect.get(object, 'reason')}: ${Reflect.get(object, 'message')}`;
  if (before) return `${reference}: ${differences(before, after, '').join(', ')}`;
  const { spec } = object as Machine;
  return `${reference} is created${spec && 'replicas' in spec ? ` with ${spec.replicas} replicas` : ''}`;
}

const noise = /^(resourceVersion|generation|observedGeneration|last\w+Time|deletionGracePeriodSeconds|data)$/;
const isTree = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

function differences(before: unknown, after: unknown, field: string): string[] {
  if (noise.test(field) || JSON.stringify(before) === JSON.stringify(after)) return [];
  if (Array.isArray(after) && after.every((item) => item?.type && item.status)) {
    return differences(byType(Array.isArray(before) ? before : []), byType(after), field);
  }
  if (Array.isArray(before ?? after) || !isTree(before ?? after)) {
    return [`${field.split('/').at(-1)}=${after === undefined ? '∅' : JSON.stringify(after).slice(0, 160)}`];
  }
  const [old, fresh] = [isTree(before) ? before : {}, isTree(after) ? after : {}];
  return Object.keys({ ...old, ...fresh }).flatMap((key) => differences(old[key], fresh[key], key));
}

function byType(conditions: { type: string; status: string; reason?: string }[]): object {
  return Object.fromEntries(
    conditions.map(({ type, status, reason }) => [type, reason ? `${status}/${reason}` : status]),
  );
}
