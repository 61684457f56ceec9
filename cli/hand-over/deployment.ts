/**
 * The edits that the two commands make to the Deployment machine-controller-manager. Each is one write, and all that a
 * second run needs to know is on the object.
 */
import * as z from 'zod';
import type { Deployment } from '../../kube/kinds/core.ts';
import type { Draft } from '../../kube/kinds/meta.ts';
import { OwnAnnotation, placeholderLabel, upstreamDeploymentName } from '../../kube/kinds/wire-keys.ts';
import { isPlaceholder } from '../../kube/rules/consent.ts';
import { annotationOf, setAnnotation } from '../../kube/rules/metadata.ts';
import { type PodTemplate, placeholderTemplate } from '../../kube/rules/placeholder.ts';

const savedSchema = z.looseObject({ spec: z.looseObject({ containers: z.array(z.unknown()).min(1) }) });

export function newPlaceholder(namespace: string, image: string, replicas: number): Draft<Deployment> {
  const selector = { matchLabels: { [placeholderLabel.key]: placeholderLabel.value } };
  return {
    metadata: { namespace, name: upstreamDeploymentName },
    spec: { replicas, selector, template: placeholderTemplate(undefined, image) },
  };
}

export function isHandingBack(deployment: Deployment): boolean {
  return annotationOf(deployment, OwnAnnotation.handingBack) !== undefined;
}

function replicasBeforeHandBack(deployment: Deployment): number {
  const noted = Number(annotationOf(deployment, OwnAnnotation.handingBack));
  return Number.isInteger(noted) && noted >= 0 ? noted : (deployment.spec?.replicas ?? 1);
}

/** Also calls off a hand-back that was interrupted. A placeholder that somebody else has stopped stays stopped. */
export function becomePlaceholder(draft: Deployment, image: string): void {
  if (isPlaceholder(draft) && !isHandingBack(draft)) return;
  const { template } = draft.spec ?? {};
  draft.spec = { ...draft.spec, replicas: Math.max(replicasBeforeHandBack(draft), 1) };
  setAnnotation(draft, OwnAnnotation.handingBack, undefined);
  if (isPlaceholder(draft)) return;
  setAnnotation(draft, OwnAnnotation.savedTemplate, JSON.stringify(template));
  draft.spec.template = placeholderTemplate(template, image);
}

export function switchOff(draft: Deployment): void {
  if (!isPlaceholder(draft)) return;
  setAnnotation(draft, OwnAnnotation.handingBack, String(replicasBeforeHandBack(draft)));
  draft.spec = { ...draft.spec, replicas: 0 };
}

/** Undefined if none was saved. */
export function savedTemplate(deployment: Deployment): PodTemplate | undefined {
  const text = annotationOf(deployment, OwnAnnotation.savedTemplate);
  if (text === undefined) return undefined;
  try {
    return savedSchema.parse(JSON.parse(text));
  } catch (cause) {
    throw new Error(`the Deployment's annotation ${OwnAnnotation.savedTemplate} is not a pod template`, { cause });
  }
}

export function restoreUpstream(draft: Deployment): void {
  const template = savedTemplate(draft);
  if (!template || !isPlaceholder(draft)) return;
  if (draft.spec?.replicas !== 0)
    throw new Error('somebody scaled the placeholder up meanwhile. Run the command again.');
  draft.spec = { ...draft.spec, template, replicas: replicasBeforeHandBack(draft) };
  setAnnotation(draft, OwnAnnotation.savedTemplate, undefined);
  setAnnotation(draft, OwnAnnotation.handingBack, undefined);
}

/** Such an upstream holds no Lease, so nothing would show that its last pod is still at work while it terminates. */
export function runsWithoutLease({ spec, status }: Deployment): boolean {
  return (status?.replicas ?? 0) > 0 && /--leader-elect=(false|f|0)\b/i.test(JSON.stringify(spec?.template));
}
