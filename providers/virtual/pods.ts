/**
 * The kubelet's part in a pod's life: its volumes are attached, and once it is deleted it stops and lets go of them.
 * Beside a controller manager it also becomes Ready, and a silent Node does neither.
 */
import type { KubeApi } from '../../kube/client/api.ts';
import { isConflict } from '../../kube/client/errors.ts';
import { modifyStatus } from '../../kube/client/modify.ts';
import type { Pod } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import { Pods } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { annotationOf, isDeleting } from '../../kube/rules/metadata.ts';
import type { Log } from '../../queue/ports.ts';
import type { Time } from '../shared/time.ts';
import type { Heartbeats } from './heartbeats.ts';
import { delay } from './knobs.ts';
import { attach, detach, spareNode, type Volume, volumesOf } from './volumes.ts';

/** On a pod: how long it takes to stop. */
export const stopDelayAnnotation = 'virtual.machine.sapcloud.io/stop-delay';

/** Long enough for a disruption budget to have something to protect. */
const startMs = second;

interface RunningPod {
  readonly nodeName: string;
  readonly volumes: Promise<Volume[]>;
  starting: boolean;
  stopping: boolean;
}

export class PodRunner {
  /** By UID. */
  readonly #pods = new Map<string, RunningPod>();
  readonly #api: KubeApi;
  readonly #time: Time;
  readonly #log: Log;
  readonly #heartbeats: Heartbeats | undefined;

  constructor(api: KubeApi, time: Time, log: Log, heartbeats?: Heartbeats) {
    this.#heartbeats = heartbeats;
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
      starting: false,
      stopping: false,
    };
    this.#pods.set(pod.metadata.uid, running);
    if (this.#heartbeats && awaitsStart(pod) && !running.starting) void this.#start(pod, running);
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

  async #start(pod: Pod, running: RunningPod): Promise<void> {
    running.starting = true;
    await this.#untilNodeAnswers(pod);
    await Promise.all([running.volumes, this.#time.sleep(startMs)]);
    running.starting = false;
    await this.#persist(() =>
      modifyStatus(this.#api, Pods, pod, (draft) => {
        if (!awaitsStart(draft)) return;
        const lastTransitionTime = formatTime(this.#time.now());
        const types = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'];
        const conditions = types.map((type) => ({ type, status: 'True', lastTransitionTime }));
        // kubectl counts a pod's ready containers from these.
        const { containers = [] } = draft.spec as { containers?: { name: string; image: string }[] };
        const state = { running: { startedAt: lastTransitionTime } };
        const containerStatuses = containers.map(({ name, image }) => ({ name, image, state, ready: true }));
        draft.status = { ...draft.status, ...{ containerStatuses }, phase: 'Running', conditions };
      }),
    );
  }

  async #untilNodeAnswers({ metadata, spec }: Pod): Promise<void> {
    while (this.#pods.has(metadata.uid) && this.#heartbeats?.isSilent(spec?.nodeName ?? '')) {
      await this.#time.sleep(second);
    }
  }

  async #stop(pod: Pod): Promise<void> {
    await this.#untilNodeAnswers(pod);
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

function awaitsStart(pod: Pod): boolean {
  const isReady = pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  return !isReady && !isDeleting(pod) && pod.status?.phase !== 'Succeeded' && pod.status?.phase !== 'Failed';
}
