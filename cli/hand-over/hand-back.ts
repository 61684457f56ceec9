import { setTimeout as sleep } from 'node:timers/promises';
import { type ProviderValues, readProviderOptions } from '../../hosts/flags/provider-flags.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import { readConsentInputs } from '../../kube/client/consent-inputs.ts';
import { KubeError } from '../../kube/client/errors.ts';
import { modify } from '../../kube/client/modify.ts';
import { claimsNode, releaseNodes, releaseTargetSecret } from '../../kube/client/release.ts';
import type { Deployment, Node } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Deployments, Machines, Namespaces, Nodes } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { OwnAnnotation, upstreamDeploymentName } from '../../kube/kinds/wire-keys.ts';
import { isPlaceholder } from '../../kube/rules/consent.ts';
import { recordConsent } from '../../kube/rules/consent-record.ts';
import { hasOptedIn } from '../../kube/rules/extension.ts';
import { hooksIn } from '../../kube/rules/hook-annotations.ts';
import { nodeNameOf } from '../../kube/rules/machine-state.ts';
import { annotationOf, isDeleting } from '../../kube/rules/metadata.ts';
import { isNodeOf } from '../../kube/rules/node-claims.ts';
import { joinedMachines } from '../../kube/rules/node-outages.ts';
import { defaultPlaceholderImage } from '../../kube/rules/placeholder.ts';
import type { KubectlValues } from '../kubectl-flags.ts';
import { openAsOperator, openTarget } from './clusters.ts';
import { newPlaceholder, restoreUpstream, savedTemplate, switchOff } from './deployment.ts';
import { agreeTo, type DialogueValues, waitWhile } from './dialogue.ts';
import { createsSettleAt } from './open-creates.ts';

export interface HandBackValues extends KubectlValues, DialogueValues, ProviderValues {
  readonly stopOnly: boolean;
  readonly targetKubeconfig?: string;
}

const subject = `the Deployment ${upstreamDeploymentName}`;

/** A pass may act for two seconds on a consent that has ended. The rest is for its last request to arrive. */
const windDownMs = 4 * second;

export async function handBack(values: HandBackValues): Promise<void> {
  const { api: control, namespace: name } = await openAsOperator(values);
  const { namespace, deployment } = await readConsentInputs(control, name, {});
  if (!namespace) throw new Error(`there is no namespace ${name}`);
  if (hasOptedIn(namespace)) {
    throw new Error(`${name} is a shoot that has opted in. Take {type: millwright} out of its spec.extensions.`);
  }
  if (deployment && !isPlaceholder(deployment) && !values.stopOnly) {
    return console.log(`In ${name}, ${subject} is upstream's already.`);
  }
  if (!values.stopOnly && !(deployment && savedTemplate(deployment))) {
    throw new Error(`take-over has saved no template of upstream's in ${name}. Give --stop-only, then start upstream.`);
  }
  const providers = readProviderOptions(values);
  const target = await openTarget(control, name, values);
  const machines = await control.list(Machines, { namespace: name });
  if (target) await checkTarget(target, machines);
  const held = machines.filter(isDeletionHeld).map(({ metadata }) => metadata.name);

  const steps = [
    `stop the workers in ${name}, by scaling the placeholder to zero, and wait for what they have begun`,
    'take our finalizer off its Nodes',
    ...(values.stopOnly ? [] : [`restore upstream's pod template and replicas in ${subject}`]),
    ...(held.length > 0 ? [`let upstream delete at once the machines whose deletion is held: ${held.join(', ')}`] : []),
  ];
  if (!(await agreeTo(steps, values))) return;

  const stopped = await stop(control, name, deployment);
  const settledAt = await createsSettleAt(control, name, providers);
  const awaited = `A VM that was being created may still appear, until ${formatTime(settledAt)}.`;
  await waitWhile(async () => (Date.now() < settledAt ? awaited : undefined), values);

  if (target) console.log(`Took our finalizer off ${await releaseOwnNodes(control, target, name)} Nodes.`);
  await releaseTargetSecret(control, name);
  const current = await control.get(Namespaces, { name });
  if (current) await modify(control, Namespaces, current, (draft) => recordConsent(draft, 'stopped', Date.now()));
  if (values.stopOnly)
    return console.log(`Millwright has left ${name}. You may now replace ${subject} with upstream's.`);
  if (!(await modify(control, Deployments, stopped, restoreUpstream)))
    throw new Error(`${subject} was deleted meanwhile`);
  console.log(`In ${name}, ${subject} is upstream's again.`);
}

/** Cleaning the wrong cluster would look like success, and leave the real Nodes hanging. */
async function checkTarget(target: KubeApi, machines: readonly Machine[]): Promise<void> {
  const nodes = await target.list(Nodes).catch(({ message }: Error) => {
    throw new Error(`the Nodes cannot be read, so nothing was changed: ${message}`);
  });
  const joined = joinedMachines(machines);
  const hasNode = (machine: Machine): boolean =>
    nodes.some((node) => node.metadata.name === nodeNameOf(machine) && isNodeOf(machine, node));
  if (joined.length === 0 || joined.some(hasNode)) return;
  throw new Error(
    "the target has none of the machines' Nodes. Give the right --target-kubeconfig, or none if all are gone.",
  );
}

/** Upstream knows neither hooks nor suspect targets. */
function isDeletionHeld(machine: Machine): boolean {
  const hasHooks = Object.keys(hooksIn(machine.metadata.annotations)).length > 0;
  return isDeleting(machine) && (hasHooks || annotationOf(machine, OwnAnnotation.drainStart) === 'held');
}

async function stop(control: KubeApi, name: string, deployment: Deployment | undefined): Promise<Deployment> {
  const stopped = deployment
    ? await modify(control, Deployments, deployment, switchOff)
    : await control.create(Deployments, newPlaceholder(name, defaultPlaceholderImage, 0));
  if (!stopped) throw new Error(`${subject} was deleted meanwhile`);
  console.log('Stopped. Waiting for passes under way.');
  await sleep(windDownMs);
  return stopped;
}

async function releaseOwnNodes(control: KubeApi, target: KubeApi, namespace: string): Promise<number> {
  const machines = await control.list(Machines, { namespace, metadataOnly: true });
  let everyMachine: Promise<Machine[]> | undefined;
  async function isClaimedElsewhere(node: Node): Promise<boolean> {
    // Where other namespaces cannot be read, their workers put the finalizer back on any Node that is theirs.
    everyMachine ??= control.list(Machines, { metadataOnly: true }).catch((error: unknown) => {
      if (error instanceof KubeError && error.status === 403) return [];
      throw error;
    });
    return (await everyMachine).some((machine) => claimsNode(machine, node));
  }
  return releaseNodes(target, { machines, isClaimedElsewhere });
}
