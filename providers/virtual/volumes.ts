/** Plays the attach-detach controller for volumes of the CSI driver `virtual`. */
import type { KubeApi } from '../../kube/client/api.ts';
import { isAlreadyExists } from '../../kube/client/errors.ts';
import { modifyStatus } from '../../kube/client/modify.ts';
import type { PersistentVolumeSpec, Pod } from '../../kube/kinds/core.ts';
import { Nodes, PersistentVolumeClaims, PersistentVolumes, VolumeAttachments } from '../../kube/kinds/resources.ts';
import { delay } from './knobs.ts';

const csiDriver = 'virtual';

/** No scheduler places an evicted pod's successor, so its volumes move to this Node, which does not exist. */
export const spareNode = 'virtual-spare';

export interface Volume {
  readonly name: string;
  readonly id: string;
  readonly detachDelay: number;
  readonly reattachDelay: number;
}

export function virtualVolumeId({ csi }: PersistentVolumeSpec): string | undefined {
  return csi?.driver === csiDriver ? csi.volumeHandle : undefined;
}

export async function volumesOf(api: KubeApi, pod: Pod): Promise<Volume[]> {
  const volumes: Volume[] = [];
  for (const { persistentVolumeClaim } of pod.spec?.volumes ?? []) {
    if (!persistentVolumeClaim) continue;
    const ref = { namespace: pod.metadata.namespace, name: persistentVolumeClaim.claimName };
    const name = (await api.get(PersistentVolumeClaims, ref))?.spec?.volumeName;
    const spec = name ? (await api.get(PersistentVolumes, { name }))?.spec : undefined;
    const id = spec && virtualVolumeId(spec);
    if (!name || !id) continue;
    const { detachDelay, reattachDelay } = spec.csi?.volumeAttributes ?? {};
    volumes.push({
      name,
      id,
      detachDelay: delay.safeParse(detachDelay).data ?? 0,
      reattachDelay: delay.safeParse(reattachDelay).data ?? 0,
    });
  }
  return volumes;
}

export async function attach(api: KubeApi, volume: Volume, nodeName: string): Promise<void> {
  const metadata = { name: `${volume.name}-on-${nodeName}` };
  const spec = { attacher: csiDriver, nodeName, source: { persistentVolumeName: volume.name } };
  const attachment = await api.create(VolumeAttachments, { metadata, spec }).catch((error: unknown) => {
    if (!isAlreadyExists(error)) throw error;
    return api.get(VolumeAttachments, metadata);
  });
  if (attachment) {
    await modifyStatus(api, VolumeAttachments, attachment, (draft) => {
      draft.status = { attached: true };
    });
  }
  await showOnNode(api, volume, nodeName, true);
}

export async function detach(api: KubeApi, volume: Volume, nodeName: string): Promise<void> {
  for (const attachment of await api.list(VolumeAttachments)) {
    const { spec } = attachment;
    if (spec.nodeName === nodeName && spec.source.persistentVolumeName === volume.name) {
      await api.delete(VolumeAttachments, attachment);
    }
  }
  await showOnNode(api, volume, nodeName, false);
}

async function showOnNode(api: KubeApi, volume: Volume, nodeName: string, attached: boolean): Promise<void> {
  const node = await api.get(Nodes, { name: nodeName });
  if (!node) return;
  const name = `kubernetes.io/csi/${csiDriver}^${volume.id}`;
  await modifyStatus(api, Nodes, node, (draft) => {
    const present = draft.status?.volumesAttached ?? [];
    const others = present.filter((each) => each.name !== name);
    if (attached === present.some((each) => each.name === name)) return;
    draft.status = { ...draft.status, volumesAttached: attached ? [...others, { name, devicePath: '' }] : others };
  });
}
