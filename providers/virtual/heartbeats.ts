/** What a real controller manager and scheduler expect of a kubelet: a renewed Lease, and room for pods. */
import type { KubeApi } from '../../kube/client/api.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import type { Draft } from '../../kube/kinds/meta.ts';
import { Leases, Nodes } from '../../kube/kinds/resources.ts';
import { Label } from '../../kube/kinds/wire-keys.ts';
import { controllerReference } from '../../kube/rules/metadata.ts';
import type { Log } from '../../queue/ports.ts';
import type { Time } from '../shared/time.ts';

const beatMs = 4 * second;

export class Heartbeats {
  /** By Node name. The value tells one spell of beating from the next. */
  readonly #beating = new Map<string, symbol>();
  readonly #silent = new Set<string>();
  readonly #time: Time;
  readonly #log: Log;

  constructor(time: Time, log: Log) {
    this.#time = time;
    this.#log = log;
  }

  /** `recover` is called if the Node was marked `Unknown` all the same, as after the machine has slept. */
  start(api: KubeApi, name: string, recover: () => Promise<unknown>): void {
    this.#silent.delete(name);
    if (!this.#beating.has(name)) void this.#run(api, name, recover);
  }

  stop(name: string): void {
    this.#beating.delete(name);
    this.#silent.add(name);
  }

  isSilent(name: string): boolean {
    return this.#silent.has(name);
  }

  async #run(api: KubeApi, name: string, recover: () => Promise<unknown>): Promise<void> {
    const spell = Symbol();
    const lasts = (): boolean => this.#beating.get(name) === spell;
    for (this.#beating.set(name, spell); lasts(); await this.#time.sleep(beatMs)) {
      try {
        const node = await api.get(Nodes, { name });
        if (!node) continue;
        await this.#renew(api, node);
        const isLost = node.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'Unknown');
        if (isLost && lasts()) await recover();
      } catch (error) {
        this.#log.warn({ node: name, error: String(error) }, 'could not renew a Lease; trying again');
      }
    }
  }

  async #renew(api: KubeApi, node: Node): Promise<void> {
    const ref = { namespace: 'kube-node-lease', name: node.metadata.name };
    // A Lease's times have six decimals.
    const renewTime = new Date(this.#time.now()).toISOString().replace('Z', '000Z');
    const spec = { holderIdentity: ref.name, leaseDurationSeconds: 40, renewTime };
    const lease = await api.get(Leases, ref);
    if (lease) await api.update(Leases, { ...lease, spec });
    else await api.create(Leases, { metadata: { ...ref, ownerReferences: [controllerReference(node)] }, spec });
  }
}

export function schedulable(node: Draft<Node>, template: MachineClass['nodeTemplate']): Draft<Node> {
  const { name = '', labels } = node.metadata;
  const placement = {
    'kubernetes.io/hostname': name.slice(-63).replace(/^[-.]+/, ''),
    'kubernetes.io/os': 'linux',
    ...(template?.zone && { [Label.zone]: template.zone }),
  };
  return {
    ...node,
    metadata: { name, labels: { ...placement, ...labels } },
    status: { ...node.status, capacity: { cpu: '2', memory: '8Gi', pods: '110', ...node.status?.capacity } },
  };
}
