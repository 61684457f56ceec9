/** The pod that stands in for upstream, so that its Deployment still works as the controller's on/off switch. */
import type { Deployment } from '../kinds/core.ts';
import { placeholderLabel, upstreamDeploymentName } from '../kinds/wire-keys.ts';
import { selects } from './selector.ts';

export type PodTemplate = NonNullable<NonNullable<Deployment['spec']>['template']>;

export const defaultPlaceholderImage = 'registry.k8s.io/pause:3.10';

/** The placeholder must get a Node wherever upstream did. Nothing else is kept, so no credential reaches it. */
const keptFields = [
  'affinity',
  'imagePullSecrets',
  'nodeSelector',
  'priorityClassName',
  'tolerations',
  'topologySpreadConstraints',
];

export function placeholderTemplate(template: PodTemplate | undefined, image: string): PodTemplate {
  const kept = Object.entries(template?.spec ?? {}).filter(([field]) => keptFields.includes(field));
  return {
    metadata: { labels: { ...template?.metadata?.labels, [placeholderLabel.key]: placeholderLabel.value } },
    spec: {
      ...Object.fromEntries(kept),
      automountServiceAccountToken: false,
      containers: [
        {
          name: 'pause',
          image,
          resources: { requests: { cpu: '1m', memory: '8Mi' }, limits: { memory: '16Mi' } },
          securityContext: {
            runAsNonRoot: true,
            runAsUser: 65535,
            readOnlyRootFilesystem: true,
            allowPrivilegeEscalation: false,
            capabilities: { drop: ['ALL'] },
            seccompProfile: { type: 'RuntimeDefault' },
          },
        },
      ],
    },
  };
}

/** Why this Deployment cannot become the placeholder, or undefined if it can. */
export function placeholderProblem({ spec }: Pick<Deployment, 'spec'>): string | undefined {
  const subject = `The Deployment ${upstreamDeploymentName}`;
  if (!spec?.template?.spec) return `${subject} has no spec.template.spec.`;
  if (!spec.selector) return `${subject} has no spec.selector.`;
  if (selects(spec.selector, placeholderTemplate(spec.template, '').metadata?.labels)) return undefined;
  const label = `${placeholderLabel.key}=${placeholderLabel.value}`;
  return `${subject} has a spec.selector that would not match a pod with the placeholder's label, ${label}.`;
}
