import type { KubeApi } from '../../../kube/client/api.ts';
import { isUnserved } from '../../../kube/client/errors.ts';
import type { Node, VolumeAttachment } from '../../../kube/kinds/core.ts';
import { VolumeAttachments } from '../../../kube/kinds/resources.ts';
import { isDeleting } from '../../../kube/rules/metadata.ts';

/**
 * After a forced drain, frees the Node's volumes for the pods that replace the deleted ones. When it returns, the step
 * is done: the attachments are being deleted, and their finalizers are left to the attacher. If it throws, retry soon.
 */
export async function removeVolumeAttachments(target: KubeApi, node: Node | undefined): Promise<void> {
  if (!node?.status?.volumesAttached?.length) return;
  const remaining: VolumeAttachment[] = [];
  try {
    for await (const attachment of target.scan(VolumeAttachments)) {
      if (attachment.spec.nodeName === node.metadata.name && !isDeleting(attachment)) remaining.push(attachment);
    }
  } catch (error) {
    if (!isUnserved(error)) throw error;
  }
  // One that cannot be deleted must not keep the others attached.
  const results = await Promise.allSettled(remaining.map((each) => target.delete(VolumeAttachments, each)));
  const failure = results.find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
}
