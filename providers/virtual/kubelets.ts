/** Registers a Node for each VM, in one request. Heartbeats follow only where a controller manager expects them. */
import type { KubeApi } from '../../kube/client/api.ts';
import { isAlreadyExists } from '../../kube/client/errors.ts';
import { modifyStatus } from '../../kube/client/modify.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { NodeCondition } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import type { Draft } from '../../kube/kinds/meta.ts';
import { Nodes } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import type { Log } from '../../queue/ports.ts';
import type { CreateRequest } from '../driver.ts';
import type { Time } from '../shared/time.ts';
import type { Guests } from './cloud.ts';
import { type Heartbeats, schedulable } from './heartbeats.ts';
import type { Knobs } from './knobs.ts';
import type { VirtualVm } from './ledger.ts';

/** Gives the cluster that a kubeconfig names, or without one the default. */
export type ClusterFinder = (kubeconfig?: Buffer) => KubeApi;

type Readiness = boolean | 'Unknown';

interface Kubelet {
  readonly api: KubeApi;
  readonly knobs: Knobs;
  readonly template: MachineClass['nodeTemplate'];
  /** The request in flight, or the one that succeeded. */
  registration?: Promise<void> | undefined;
}

const longestLabel = 63;

export class Kubelets implements Guests {
  readonly #running = new Map<VirtualVm, Kubelet>();
  readonly #clusterOf: ClusterFinder;
  readonly #time: Time;
  readonly #log: Log;
  readonly #heartbeats: Heartbeats | undefined;

  constructor(clusterOf: ClusterFinder, time: Time, log: Log, heartbeats?: Heartbeats) {
    this.#heartbeats = heartbeats;
    this.#clusterOf = clusterOf;
    this.#time = time;
    this.#log = log;
  }

  prepare({ secret, machineClass }: CreateRequest, knobs: Knobs): (vm: VirtualVm) => void {
    const api = this.#clusterOf(secret.kubeconfig);
    return (vm) => {
      this.#running.set(vm, { api, knobs, template: machineClass.nodeTemplate });
      if (!knobs.neverJoin && !knobs.joinOnDelete) void this.#joinAfter(vm, knobs.joinDelay);
    };
  }

  async halt(vm: VirtualVm): Promise<void> {
    const kubelet = this.#running.get(vm);
    const lastRequest = kubelet?.knobs.joinOnDelete ? this.join(vm) : kubelet?.registration;
    this.#running.delete(vm);
    // A Node that appeared after its VM's deletion had been confirmed would never be cleaned up.
    await Promise.allSettled([lastRequest]);
    this.#heartbeats?.stop(vm.nodeName);
  }

  /** Registers the VM's Node, unless that is done or no kubelet runs there. Says whether one does. */
  async join(vm: VirtualVm): Promise<boolean> {
    const kubelet = this.#running.get(vm);
    if (!kubelet) return false;
    kubelet.registration ??= this.#register(vm, kubelet);
    await kubelet.registration;
    return true;
  }

  /** Says whether the Node exists. One with no VM of ours is sought in the default cluster. */
  async setReady(nodeName: string, vm: VirtualVm | undefined, ready: Readiness): Promise<boolean> {
    const api = (vm && this.#running.get(vm)?.api) ?? this.#clusterOf();
    const node = await api.get(Nodes, { name: nodeName });
    if (node && this.#heartbeats) {
      // The node lifecycle controller notices the silence by itself.
      if (ready === 'Unknown') {
        this.#heartbeats.stop(nodeName);
        return true;
      }
      this.#beat(api, nodeName, vm);
    }
    const wanted = readyCondition(ready, this.#time.now());
    const report = (draft: Node): void => {
      const conditions = draft.status?.conditions ?? [];
      if (conditions.some(({ type, status }) => type === wanted.type && status === wanted.status)) return;
      draft.status = {
        ...draft.status,
        conditions: [...conditions.filter(({ type }) => type !== wanted.type), wanted],
      };
    };
    return node !== undefined && (await modifyStatus(api, Nodes, node, report)) !== undefined;
  }

  #beat(api: KubeApi, nodeName: string, vm: VirtualVm | undefined): void {
    this.#heartbeats?.start(api, nodeName, () => this.setReady(nodeName, vm, true));
  }

  async #joinAfter(vm: VirtualVm, ms: number): Promise<void> {
    await this.#time.sleep(ms);
    await this.join(vm).catch((error: unknown) => {
      this.#log.warn({ node: vm.nodeName, error: String(error) }, 'could not register a Node; trying again');
      void this.#joinAfter(vm, second);
    });
  }

  async #register(vm: VirtualVm, kubelet: Kubelet): Promise<void> {
    try {
      const node = nodeOf(vm, kubelet, this.#time.now());
      await kubelet.api.create(Nodes, this.#heartbeats ? schedulable(node, kubelet.template) : node);
      this.#beat(kubelet.api, vm.nodeName, vm);
    } catch (error) {
      if (isAlreadyExists(error)) return this.#log.warn({ node: vm.nodeName }, 'a Node of that name exists already');
      kubelet.registration = undefined;
      throw error;
    }
  }
}

const readyStates = {
  true: { status: 'True', reason: 'KubeletReady' },
  false: { status: 'False', reason: 'KubeletNotReady' },
  Unknown: { status: 'Unknown', reason: 'NodeStatusUnknown' },
} as const;

function readyCondition(ready: Readiness, now: number): NodeCondition {
  const at = formatTime(now);
  return { type: 'Ready', ...readyStates[`${ready}`], lastHeartbeatTime: at, lastTransitionTime: at };
}

function nodeOf(vm: VirtualVm, { knobs, template }: Kubelet, now: number): Draft<Node> {
  const labels = vm.machine.length <= longestLabel ? { [Label.machineName]: vm.machine } : undefined;
  return {
    metadata: { name: vm.nodeName, labels },
    spec: { providerID: vm.providerID, taints: knobs.nodeTaints },
    status: { conditions: [readyCondition(true, now)], capacity: template?.capacity },
  };
}
