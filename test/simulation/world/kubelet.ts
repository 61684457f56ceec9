import type { Node, Pod } from '../../../kube/kinds/core.ts';
import { second } from '../../../kube/kinds/duration.ts';
import { Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { conditionOf, setCondition } from '../../../kube/rules/node-conditions.ts';
import type { CreateRequest } from '../../../providers/driver.ts';
import type { Guests } from '../../../providers/virtual/cloud.ts';
import { type Knobs, parseKnobs } from '../../../providers/virtual/knobs.ts';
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
  /** By namespace: the cluster that its user data names, where that is not its target. */
  readonly userDataClusters = new Map<string, ApiServer>();
  readonly #timeline: Timeline;
  readonly #targetOf: (namespace: string) => ApiServer | undefined;
  readonly #running = new Map<VirtualVm, Knobs>();
  readonly #silent = new Set<VirtualVm>();
  /** A kubelet keeps the cluster that it first joined, whatever the controller is pointed at later. */
  readonly #clusters = new Map<VirtualVm, ApiServer | undefined>();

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

  /** Starts a kubelet on a VM that the controller did not make. */
  boot(vm: VirtualVm, server: ApiServer): void {
    this.#running.set(vm, parseKnobs({}));
    this.#clusters.set(vm, server);
    this.register(vm);
  }

  async halt(vm: VirtualVm): Promise<void> {
    if (this.#running.get(vm)?.joinOnDelete) this.register(vm);
    this.#running.delete(vm);
    this.#missHeartbeats(vm);
  }

  /** The kubelet is cut off, and after the grace period its Node's `Ready` is `Unknown`. */
  silence(vm: VirtualVm): void {
    this.#silent.add(vm);
    this.#missHeartbeats(vm);
  }

  revive(vm: VirtualVm): void {
    if (this.#silent.delete(vm)) this.register(vm);
  }

  isSilent(vm: VirtualVm): boolean {
    return this.#silent.has(vm) || !this.#running.has(vm);
  }

  /** The Node of a VM in the cluster that it joined. */
  nodeOf(vm: VirtualVm): Node | undefined {
    return this.#clusterOf(vm)?.peek(Nodes, { name: vm.nodeName });
  }

  /** Does nothing if the VM has stopped. A Node of that name is taken over, as a real kubelet does. */
  register(vm: VirtualVm): void {
    const knobs = this.#running.get(vm);
    const server = this.#clusterOf(vm);
    if (!knobs || !server || this.#silent.has(vm)) return;
    this.#clusters.set(vm, server);
    if (!server.peek(Nodes, { name: vm.nodeName })) {
      const node = { metadata: { name: vm.nodeName }, spec: { providerID: vm.providerID, taints: knobs.nodeTaints } };
      setCondition(node as Node, { type: 'Ready', status: 'True' }, this.#timeline.now());
      server.create(Nodes, node);
    }
    this.#setReady(vm, 'True');
  }

  report(namespace: string, name: string, type: string, status: string): void {
    const now = this.#timeline.now();
    this.#targetOf(namespace)?.edit(Nodes, { name }, (node) => setCondition(node, { type, status }, now));
  }

  #missHeartbeats(vm: VirtualVm): void {
    this.#timeline.after(heartbeatGrace, () => {
      const speaksFor = (other: VirtualVm): boolean =>
        other.nodeName === vm.nodeName && !this.#silent.has(other) && this.#clusterOf(other) === this.#clusterOf(vm);
      if (![...this.#running.keys()].some(speaksFor)) this.#setReady(vm, 'Unknown');
    });
  }

  #setReady(vm: VirtualVm, status: string): void {
    const now = this.#timeline.now();
    this.#clusterOf(vm)?.edit(Nodes, { name: vm.nodeName }, (node) =>
      setCondition(node, { type: 'Ready', status }, now),
    );
  }

  #clusterOf(vm: VirtualVm): ApiServer | undefined {
    const { namespace = '' } = vm;
    return this.#clusters.get(vm) ?? this.userDataClusters.get(namespace) ?? this.#targetOf(namespace);
  }
}
