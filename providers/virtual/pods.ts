/** The kubelet's part in a pod's life: its volumes are attached, and once it is deleted it stops and lets go of them. */
import type { KubeApi } from '../../kube/client/api.ts';
import { isConflict } from '../../kube/client/errors.ts';
import type { Pod } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import { Pods } from '../../kube/kinds/resources.ts';
import { annotationOf, isDeleting } from '../../kube/rules/metadata.ts';
import type { Log } from '../../queue/ports.ts';
import type { Time } from '../shared/time.ts';
import { delay } from './knobs.ts';
import { attach, detach, spareNode, type Volume, volumesOf } from './volumes.ts';

/** On a pod: how long it takes to stop. */
export const stopDelayAnnotation = 'virtual.machine.sapcloud.io/stop-delay';

interface RunningPod {
  readonly nodeName: string;
  readonly volumes: Promise<Volume[]>;
  stopping: boolean;
}

export class PodRunner {
  /** By UID. */
  readonly #pods = new Map<string, RunningPod>();
  readonly #api: KubeApi;
  readonly #time: Time;
  readonly #log: Log;

  constructor(api: KubeApi, time: Time, log: Log) {
    this.#api = api;
    this.#time = time;
    this.#log = log;
  }

  seen(pod: Pod): void {
    const nodeName = pod.spec?.nodeName;
    if (!nodeName) return;
    const running = this.#pods.get(pod.metadata.uid) ?? {
      nodeName,
      volumes: this.#persist(() => this.#mount(pod, nodeName)),
      stopping: false,
    };
    this.#pods.set(pod.metadata.uid, running);
    if (!isDeleting(pod) || running.stopping) return;
    running.stopping = true;
    void this.#stop(pod);
  }

  gone(pod: Pod): void {
    const running = this.#pods.get(pod.metadata.uid);
    this.#pods.delete(pod.metadata.uid);
    void running?.volumes.then((volumes) => Promise.all(volumes.map((each) => this.#move(each, running.nodeName))));
  }

  async #mount(pod: Pod, nodeName: string): Promise<Volume[]> {
    const volumes = await volumesOf(this.#api, pod);
    for (const volume of volumes) {
      await detach(this.#api, volume, spareNode);
      await attach(this.#api, volume, nodeName);
    }
    return volumes;
  }

  async #stop(pod: Pod): Promise<void> {
    await this.#time.sleep(delay.safeParse(annotationOf(pod, stopDelayAnnotation)).data ?? 0);
    await this.#persist(() =>
      this.#api.delete(Pods, pod, { gracePeriodSeconds: 0 }).catch((error: unknown) => {
        // The name belongs to a newer pod by now.
        if (!isConflict(error)) throw error;
      }),
    );
  }

  async #move(volume: Volume, from: string): Promise<void> {
    await this.#time.sleep(volume.detachDelay);
    if (await this.#isUsedOn(from, volume)) return;
    await this.#persist(() => detach(this.#api, volume, from));
    await this.#time.sleep(volume.reattachDelay);
    await this.#persist(() => attach(this.#api, volume, spareNode));
  }

  async #isUsedOn(nodeName: string, volume: Volume): Promise<boolean> {
    const neighbours = [...this.#pods.values()].filter((pod) => pod.nodeName === nodeName);
    const used = await Promise.all(neighbours.map((pod) => pod.volumes));
    return used.flat().some(({ name }) => name === volume.name);
  }

  async #persist<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        this.#log.warn({ error: String(error) }, 'could not tend a pod; trying again');
        await this.#time.sleep(second);
      }
    }
  }
}
