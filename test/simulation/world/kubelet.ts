import type { Node, Pod } from '../../../kube/kinds/core.ts';
import { second } from '../../../kube/kinds/duration.ts';
import { Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { conditionOf, setCondition } from '../../../kube/rules/node-conditions.ts';
import type { CreateRequest } from '../../../providers/driver.ts';
import type { Guests } from '../../../providers/virtual/cloud.ts';
import type { Knobs } from '../../../providers/virtual/knobs.ts';
import type { VirtualVm } from '../../../providers/virtual/ledger.ts';
import type { ApiServer } from './api-server.ts';
import type { Timeline } from './timeline.ts';

/** How long Kubernetes waits for a heartbeat before it calls a Node's state unknown. */
const heartbeatGrace = 40 * second;

/** The kubelets of all VMs: they register Nodes and stop the pods that are being deleted. */
export class Kubelets implements Guests {
  /** How long a pod takes to stop. With `Infinity` it hangs. */
  stopTime: (pod: Pod) => number = () => second;
  /** Keeps single VMs from joining, as `neverJoin` does for a class. */
  joins: (vm: VirtualVm) => boolean = () => true;
  readonly bootWatchers: ((vm: VirtualVm, request: CreateRequest) => void)[] = [];
  readonly #timeline: Timeline;
  readonly #targetOf: (namespace: string) => ApiServer | undefined;
  readonly #running = new Map<VirtualVm, Knobs>();

  constructor(timeline: Timeline, targetOf: (namespace: string) => ApiServer | undefined) {
    this.#timeline = timeline;
    this.#targetOf = targetOf;
  }

  serve(server: ApiServer): void {
    server.watch(({ before, after }) => {
      if (after?.kind !== 'Pod' || !after.metadata.deletionTimestamp || before?.metadata.deletionTimestamp) return;
      const pod = after as Pod;
      this.#timeline.after(this.stopTime(pod), () => {
        const node = server.peek(Nodes, { name: pod.spec?.nodeName ?? '' });
        const isThere = server.peek(Pods, pod.metadata)?.metadata.uid === pod.metadata.uid;
        if (isThere && conditionOf(node, 'Ready')?.status === 'True')
          server.delete(Pods, pod, { gracePeriodSeconds: 0 });
      });
    });
  }

  prepare(request: CreateRequest, knobs: Knobs): (vm: VirtualVm) => void {
    return (vm) => {
      this.#running.set(vm, knobs);
      for (const watcher of this.bootWatchers) watcher(vm, request);
      if (knobs.neverJoin || knobs.joinOnDelete || !this.joins(vm)) return;
      this.#timeline.after(knobs.joinDelay, () => this.register(vm));
    };
  }

  async halt(vm: VirtualVm): Promise<void> {
    if (this.#running.get(vm)?.joinOnDelete) this.register(vm);
    this.#running.delete(vm);
    this.#timeline.after(heartbeatGrace, () => {
      const isTakenOver = [...this.#running.keys()].some(({ nodeName }) => nodeName === vm.nodeName);
      if (!isTakenOver) this.report(vm.namespace ?? '', vm.nodeName, 'Ready', 'Unknown');
    });
  }

  /** Does nothing if the VM has stopped. A Node of that name is taken over, as a real kubelet does. */
  register(vm: VirtualVm): void {
    const knobs = this.#running.get(vm);
    const server = this.#targetOf(vm.namespace ?? '');
    if (!knobs || !server) return;
    if (!server.peek(Nodes, { name: vm.nodeName })) {
      const node = { metadata: { name: vm.nodeName }, spec: { providerID: vm.providerID, taints: knobs.nodeTaints } };
      setCondition(node as Node, { type: 'Ready', status: 'True' }, this.#timeline.now());
      server.create(Nodes, node);
    }
    this.report(vm.namespace ?? '', vm.nodeName, 'Ready', 'True');
  }

  report(namespace: string, name: string, type: string, status: string): void {
    const now = this.#timeline.now();
    this.#targetOf(namespace)?.edit(Nodes, { name }, (node) => setCondition(node, { type, status }, now));
  }
}
