import type { KubeObject } from '../../../kube/kinds/meta.ts';
import type { Resource } from '../../../kube/kinds/resources.ts';
import type { VirtualVm } from '../../../providers/virtual/ledger.ts';
import type { Change } from '../world/api-server.ts';
import type { Request } from '../world/wire.ts';
import type { World } from '../world.ts';
import { Chronicle } from './chronicle.ts';

export interface Violation {
  readonly promise: string;
  readonly detail: string;
}

/** Watches one cluster. The files in `invariants/` tell it what for. */
export class Judge extends Chronicle {
  /** Machines to which the worst happened that the promises allow: a call that outlived its deadline made a VM. */
  readonly excused = new Set<string>();
  /** The UIDs of objects that somebody removed without wanting their VMs to go. */
  readonly moved = new Set<string>();
  /** The VMs that nothing may cost for the time being. */
  readonly kept = new Set<VirtualVm>();
  readonly foreign = new Set<VirtualVm>();
  /** What the neighbours have done. */
  readonly witnessed: string[] = [];
  readonly #report: (violation: Violation) => void;

  constructor(world: World, namespace: string, report: (violation: Violation) => void) {
    super(world, namespace);
    this.#report = report;
  }

  object(promise: string, detail: string): void {
    this.world.note(`VIOLATION of "${promise}": ${detail}`);
    this.#report({ promise, detail: `${this.namespace}: ${detail}` });
  }

  /** Until the function that it gives is called, every VM that has a Machine now must stay. */
  keepVms(): () => void {
    const ids = this.now.machines.map(({ spec }) => spec?.providerID);
    // A VM whose duplicate registered their Node first runs no pods.
    const isShadowed = (vm: VirtualVm): boolean =>
      this.now.nodes.some(
        ({ metadata, spec }) => metadata.name === vm.nodeName && (spec?.providerID ?? vm.providerID) !== vm.providerID,
      );
    for (const vm of this.world.cloud.liveVms) if (ids.includes(vm.providerID) && !isShadowed(vm)) this.kept.add(vm);
    return () => this.kept.clear();
  }

  /** Whether a request was made on this cluster's behalf. */
  isOurs({ key, namespace }: Request): boolean {
    const [, scope] = key.split('/');
    if (scope === '-') return namespace === this.namespace;
    return scope === this.namespace || scope === `${this.namespace}.target` || scope === this.target?.id;
  }

  requestWith(body: unknown): Request {
    return this.world.requests.findLast((request) => request.body === body) as Request;
  }

  /** Calls `check` for each change to this cluster's objects of a kind, with the request if a pass made it. */
  onChange<T extends KubeObject>(resource: Resource<T>, check: (change: Change<T>, request?: Request) => void): void {
    const isInTarget = resource.apiVersion === 'v1';
    (isInTarget ? this.target : this.world.control)?.watch((change) => {
      const { kind, metadata } = change.object;
      const isOurs = kind === resource.kind && (isInTarget || metadata.namespace === this.namespace);
      if (isOurs) check(change as Change<T>, this.world.wire.current);
    });
  }

  /** As `onChange`, for the changes that passes make. */
  onWrite<T extends KubeObject>(resource: Resource<T>, check: (change: Change<T>, request: Request) => void): void {
    this.onChange(resource, (change, request) => request && check(change, request));
  }
}

export function beginsDeletion({ before, object }: Change): boolean {
  return !before?.metadata.deletionTimestamp && object.metadata.deletionTimestamp !== undefined;
}
