import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import type { ObservedNode } from '../../kube/rules/auto-preservation.ts';
import type { Gone, Outcome } from '../../queue/ports.ts';
import type { Pass } from '../runtime/pass.ts';

/** Something that the pass leaves unfinished. The one that is due first becomes its outcome. */
export type Concern = Exclude<Outcome, Gone>;

/** What the steps of a set's pass share. Each step records its own writes here. */
export interface SetScope {
  readonly pass: Pass;
  /**
   * Never newer than the list of machines, apart from this pass's own writes. Whoever resizes a set marks or moves
   * machines first, so a newer size beside an older list could pick the wrong machine.
   */
  set: MachineSet;
  /** By name. */
  readonly machines: Map<string, Machine>;
  /** By machine name, for the failed machines whose fate hangs on their Node. */
  nodes: ReadonlyMap<string, ObservedNode>;
  readonly concerns: Concern[];
  /** Machines that are to go are left for a later pass. A deployment must not take them for ones that stay. */
  defersDeletions?: true;
  failure?: { readonly reason: 'FailedCreate' | 'FailedDelete'; readonly message: string; readonly isCapped?: true };
}

export function machinesOf(scope: SetScope): Machine[] {
  return [...scope.machines.values()];
}

/** Records what a write left of a machine; undefined means that it is gone. */
export function recordMachine(scope: SetScope, before: Machine, after: Machine | undefined): void {
  if (after) scope.machines.set(before.metadata.name, after);
  else scope.machines.delete(before.metadata.name);
}
