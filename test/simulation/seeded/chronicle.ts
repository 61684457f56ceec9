import { second } from '../../../kube/kinds/duration.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import { MachineDeployments, MachineSets, Machines, Nodes, type Resource } from '../../../kube/kinds/resources.ts';
import { Annotation, Label } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf, labelOf } from '../../../kube/rules/metadata.ts';
import type { ApiServer } from '../world/api-server.ts';
import type { Request } from '../world/wire.ts';
import type { World } from '../world.ts';
import { childrenIn, type Fleet, isAvailable, isLive, nodeOf, ownerIn, sizeOf } from './fleet.ts';

const fields = [
  ['machines', Machines],
  ['sets', MachineSets],
  ['deployments', MachineDeployments],
] as const;

/**
 * Every state that one cluster has been in. Nobody can act on what has not happened yet, so a write is judged against
 * the states since its pass began, and a budget against the states since everything was last up to date.
 */
export class Chronicle {
  readonly world: World;
  readonly namespace: string;
  readonly target: ApiServer | undefined;
  readonly #states: Fleet[];
  #calmAt = 0;

  constructor(world: World, namespace: string) {
    this.world = world;
    this.namespace = namespace;
    this.target = world.targetOf(namespace);
    this.#states = [{ at: world.now(), machines: [], sets: [], deployments: [], nodes: [] }];
    world.control.watch(({ object }) => {
      const [field, resource] = fields.find(([, { kind }]) => kind === object.kind) ?? [];
      if (!field || object.metadata.namespace !== namespace) return;
      const all = world.control.view(resource as Resource);
      this.#record(
        field,
        all.filter(({ metadata }) => metadata.namespace === namespace),
      );
    });
    this.target?.watch(({ object }) => object.kind === 'Node' && this.#record('nodes', this.target?.view(Nodes) ?? []));
    this.#lookForCalm();
  }

  get now(): Fleet {
    return this.#states.at(-1) as Fleet;
  }

  /** From the state that held at `time`, up to but not including the change that is being judged. */
  since(time: number): Fleet[] {
    return this.#states.slice(
      Math.max(
        0,
        this.#states.findLastIndex(({ at }) => at < time),
      ),
      -1,
    );
  }

  during({ passBeganAt }: Request): Fleet[] {
    return this.since(passBeganAt);
  }

  get calmAt(): number {
    return this.#calmAt;
  }

  /** Whether, since everything was last up to date, a set or deployment was written by a worker without its lock. */
  get hadStrayWrite(): boolean {
    return this.world.requests.some(
      (each) => each.at >= this.calmAt && isStray(each) && /^Machine(Set|Dep)/.test(each.key),
    );
  }

  /** Whether a worker that had lost this key's lock still landed a write, this one or one during this pass. */
  isOverlapped({ key, passBeganAt }: Request): boolean {
    return this.world.requests.some((each) => each.key === key && isStray(each) && each.at >= passBeganAt);
  }

  #record(field: keyof Fleet, objects: readonly KubeObject[]): void {
    this.#states.push({ ...this.now, at: this.world.now(), [field]: objects });
  }

  #lookForCalm(): void {
    if (this.world.pool.busy.length === 0 && isUpToDate(this.now)) this.#calmAt = this.world.now();
    this.world.clock.after(10 * second, () => this.#lookForCalm());
  }
}

export function isStray({ isWrite, system, underLock }: Request): boolean {
  return isWrite && system !== 'redis' && !underLock;
}

function isUpToDate(fleet: Fleet): boolean {
  const { deployments, sets, machines } = fleet;
  const isSelected = (node: KubeObject | undefined) => node && labelOf(node, Label.selectedForUpdate);
  return (
    [...deployments, ...sets].every(({ metadata, status }) => status?.observedGeneration === metadata.generation) &&
    !machines.some((machine) => isAvailable(machine) && isSelected(nodeOf(fleet, machine))) &&
    sets.every((set) => {
      const live = childrenIn(machines, set).filter(isLive);
      const deployment = ownerIn(deployments, set);
      const knowsSize = !deployment || annotationOf(set, Annotation.desiredReplicas) === String(sizeOf(deployment));
      const knowsHealth = (set.status?.availableReplicas ?? 0) === live.filter(isAvailable).length;
      return live.length <= sizeOf(set) && knowsHealth && (knowsSize || sizeOf(set) === 0);
    })
  );
}
