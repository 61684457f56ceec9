import type { Machine, NodeCondition } from '../kinds/machine.ts';

/** Why these conditions are not those of a healthy Node, or undefined if they are. */
export function ailmentOf(
  conditions: readonly NodeCondition[] | undefined,
  machine: Machine,
  defaultBadConditions: string,
): string | undefined {
  const bad = (machine.spec?.nodeConditions ?? defaultBadConditions).split(',').map((type) => type.trim());
  const ready = conditions?.find(({ type }) => type === 'Ready');
  const wrong = (conditions ?? [])
    .filter(({ type, status }) => (type === 'Ready' ? status !== 'True' : bad.includes(type) && status !== 'False'))
    .map(({ type, status, reason }) => `${type}=${status}${reason ? ` (${reason})` : ''}`);
  return [...(ready ? [] : ['no Ready condition']), ...wrong].join(', ') || undefined;
}

/** Heartbeats and messages change all the time, and are not worth a write. */
export function conditionsDiffer(a: readonly NodeCondition[] = [], b: readonly NodeCondition[] = []): boolean {
  const fingerprint = (conditions: readonly NodeCondition[]): string =>
    conditions
      .map(({ type, status, reason }) => `${type}=${status}/${(type === 'InPlaceUpdate' && reason) || ''}`)
      .sort()
      .join();
  return fingerprint(a) !== fingerprint(b);
}
