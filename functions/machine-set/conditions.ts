/** The conditions of sets and deployments. Unlike a Node's, they ignore a change of the message alone. */
import type { Condition } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { formatTime } from '../../kube/kinds/time.ts';

export function findCondition<C extends Condition>(conditions: readonly C[] | undefined, type: string): C | undefined {
  return conditions?.find((each) => each.type === type);
}

export function conditionOfSet(set: MachineSet, type: 'Frozen' | 'ReplicaFailure'): Condition | undefined {
  return findCondition(set.status?.machineSetCondition, type);
}

export function withoutCondition<C extends Condition>(conditions: readonly C[] | undefined, type: string): C[] {
  return conditions?.filter((each) => each.type !== type) ?? [];
}

export function withCondition<C extends Condition>(
  conditions: readonly C[] | undefined,
  wanted: C,
  now: number,
  { renew = false } = {},
): C[] {
  const all = conditions ?? [];
  const old = findCondition(all, wanted.type);
  if (old?.status === wanted.status && old.reason === wanted.reason && !renew) return [...all];
  const lastTransitionTime = (old?.status === wanted.status && old.lastTransitionTime) || formatTime(now);
  const fresh = { ...wanted, lastTransitionTime };
  return old ? all.map((each) => (each === old ? fresh : each)) : [...all, fresh];
}

/** As Go clients write a status: without zeros and empty lists. */
export function withoutBlanks<T extends object>(status: T): T {
  const isBlank = (value: unknown): boolean => !value || (Array.isArray(value) && value.length === 0);
  return Object.fromEntries(Object.entries(status).filter(([, value]) => !isBlank(value))) as T;
}
