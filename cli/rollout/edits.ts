/** The `rollout` commands that change a deployment. Each is one conditional write; the workers do the rest. */
import type { KubeApi } from '../../kube/client/api.ts';
import { type Edit, modify } from '../../kube/client/modify.ts';
import { GardenerLabel } from '../../kube/kinds/gardener.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import { MachineDeployments, machineGroup, Namespaces } from '../../kube/kinds/resources.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { hooksIn, withoutHooks } from '../../kube/rules/hook-annotations.ts';
import { annotationOf, isDeleting, labelOf, setAnnotation } from '../../kube/rules/metadata.ts';
import { sameRevision } from '../../kube/rules/template.ts';
import type { KubectlValues } from '../kubectl-flags.ts';
import { findRevision, revisionsOf, withDeployment } from './deployment.ts';

interface EditValues extends KubectlValues {
  readonly dryRun?: boolean;
}

export function restart(words: readonly string[], values: EditValues): Promise<void> {
  return withDeployment(words, values, async (deployment, api) => {
    await write(api, deployment, values, 'restarted', (draft) => {
      refuseIfPaused(draft, 'restart');
      const { template = {} } = draft.spec ?? {};
      const annotations = { ...template.metadata?.annotations, [Annotation.restartedAt]: new Date().toISOString() };
      draft.spec = { ...draft.spec, template: { ...template, metadata: { ...template.metadata, annotations } } };
    });
    if (deployment.spec?.strategy?.type === 'InPlaceUpdate') {
      console.error('warning: its strategy is InPlaceUpdate, so its Nodes are updated and no VM is replaced.');
    }
  });
}

export function undo(words: readonly string[], values: EditValues & { toRevision: number }): Promise<void> {
  return withDeployment(words, values, async (deployment, api) => {
    const revisions = await revisionsOf(api, deployment);
    const current = deployment.spec?.template;
    const chosen = values.toRevision
      ? findRevision(revisions, values.toRevision)
      : revisions.findLast(({ template }) => !sameRevision(template, current));
    if (!chosen) throw new Error(`${deployment.metadata.name} has no earlier revision to go back to`);
    const { revision, template, set } = chosen;
    if (sameRevision(template, current)) return say(deployment, `skipped rollback (it is at revision ${revision})`);

    await write(api, deployment, values, `rolled back to revision ${revision}`, (draft) => {
      refuseIfPaused(draft, 'undo');
      if (!sameRevision(draft.spec?.template, current)) throw new Error('its template has just changed; look again');
      // Hooks belong to no revision, so today's stay.
      const annotations = {
        ...withoutHooks(template.metadata?.annotations),
        ...hooksIn(current?.metadata?.annotations),
      };
      const metadata = {
        ...template.metadata,
        annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
      };
      draft.spec = { ...draft.spec, template: { ...template, metadata }, rollbackTo: undefined };
      setAnnotation(draft, Annotation.changeCause, annotationOf(set, Annotation.changeCause));
    });
  });
}

export function setPaused(words: readonly string[], values: EditValues, paused: boolean): Promise<void> {
  return withDeployment(words, values, async (deployment, api) => {
    if ((deployment.spec?.paused ?? false) === paused)
      return say(deployment, paused ? 'is already paused' : 'is not paused');
    await write(api, deployment, values, paused ? 'paused' : 'resumed', ({ spec }) => {
      if (spec) spec.paused = paused || undefined;
    });
  });
}

function refuseIfPaused({ metadata: { namespace, name }, spec }: MachineDeployment, verb: string): void {
  if (!spec?.paused) return;
  throw new Error(`cannot ${verb} a paused deployment. First: millwright rollout resume ${name} -n ${namespace}`);
}

async function write(
  api: KubeApi,
  deployment: MachineDeployment,
  { dryRun }: EditValues,
  done: string,
  edit: Edit<MachineDeployment>,
): Promise<void> {
  const { name } = deployment.metadata;
  if (isDeleting(deployment)) throw new Error(`${name} is being deleted`);
  if (dryRun) edit(structuredClone(deployment));
  else if (!(await modify(api, MachineDeployments, deployment, edit))) throw new Error(`${name} has just been deleted`);
  say(deployment, dryRun ? `${done} (dry run)` : done);
  if (await belongsToGardener(api, deployment)) {
    console.error(
      "warning: Gardener writes this deployment's spec, and overwrites this change when it next reconciles the shoot. " +
        "That may roll the machines again. For a change that lasts, edit the Shoot's worker pool.",
    );
  }
}

function say({ metadata }: MachineDeployment, text: string): void {
  console.log(`machinedeployment.${machineGroup}/${metadata.name} ${text}`);
}

/** The deployment's own labels tell it to somebody who may not read the Namespace. */
async function belongsToGardener(api: KubeApi, { metadata }: MachineDeployment): Promise<boolean> {
  if (Object.keys(metadata.labels ?? {}).some((label) => label.startsWith('worker.gardener.cloud/'))) return true;
  const namespace = await api.get(Namespaces, { name: metadata.namespace }).catch(() => undefined);
  return !!namespace && labelOf(namespace, GardenerLabel.role) === 'shoot';
}
