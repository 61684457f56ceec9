import type { GardenerValues } from '../../hosts/flags/gardener-flags.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import { readConsentInputs } from '../../kube/client/consent-inputs.ts';
import { modify } from '../../kube/client/modify.ts';
import { GardenerLabel } from '../../kube/kinds/gardener.ts';
import { Deployments, MachineClasses } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { upstreamDeploymentName } from '../../kube/kinds/wire-keys.ts';
import { activeSince, type ConsentInputs, consentOf, isPlaceholder } from '../../kube/rules/consent.ts';
import { isDeleting, labelOf } from '../../kube/rules/metadata.ts';
import { placeholderProblem } from '../../kube/rules/placeholder.ts';
import { print } from '../inspect/terminal.ts';
import { renderPlan } from '../plan/plan-text.ts';
import { type PlanValues, planFor } from '../plan/run.ts';
import { openAsOperator } from './clusters.ts';
import { becomePlaceholder, isHandingBack, newPlaceholder, runsWithoutLease } from './deployment.ts';
import { agreeTo, type DialogueValues, waitWhile } from './dialogue.ts';

export type TakeOverValues = Omit<PlanValues, 'output'> & DialogueValues & GardenerValues;

const subject = `the Deployment ${upstreamDeploymentName}`;

export async function takeOver(values: TakeOverValues): Promise<void> {
  const { api, namespace } = await openAsOperator(values);
  try {
    const inputs = await readConsentInputs(api, namespace, {});
    const { deployment } = inputs;
    if (!deployment || !isPlaceholder(deployment) || isHandingBack(deployment)) {
      check(inputs, values);
      const plan = await planFor({ ...values, namespace, allNamespaces: false, gardener: false });
      print(plan, 'text', renderPlan);
      if (plan.warnings.length + plan.errors.length > 0) {
        throw new Error('the plan found something to put right first, so nothing was changed');
      }
      if (!(await agreeTo([stepFor(inputs), 'wait until the workers are at work there'], values))) return;
      const image = values.placeholderImage;
      if (deployment) await modify(api, Deployments, deployment, (draft) => becomePlaceholder(draft, image));
      else await api.create(Deployments, newPlaceholder(namespace, image, 1));
    }
    console.log(`In ${namespace}, ${subject} is the placeholder.`);
    if (values.dryRun) return;
    await waitWhile(() => stillAwaited(api, namespace, values), values);
    console.log(`Namespace ${namespace} is active. To undo this: millwright hand-back -n ${namespace}`);
  } finally {
    await api.close();
  }
}

function check(inputs: ConsentInputs, { takeOverDelay }: TakeOverValues): void {
  const { name, namespace, deployment } = inputs;
  if (!namespace) throw new Error(`there is no namespace ${name}`);
  if (isDeleting(namespace)) throw new Error(`namespace ${name} is being deleted`);
  const consent = consentOf(inputs, { takeOverDelay }, Date.now());
  if (consent.state === 'paused') throw new Error(`${consent.message} First run: ${consent.command}`);
  if (deployment && isDeleting(deployment)) throw new Error(`${subject} is being deleted. Wait until it is gone.`);
  const problem = deployment && placeholderProblem(deployment);
  if (problem) throw new Error(`${problem} Save it, delete it, and run this again.`);
  if (deployment && runsWithoutLease(deployment)) {
    throw new Error(`upstream runs with --leader-elect=false. Scale ${subject} to zero, and wait for its pods to go.`);
  }
  if (labelOf(namespace, GardenerLabel.role) === 'shoot') {
    console.error("warning: gardenlet will put upstream back. Add {type: millwright} to the shoot's spec.extensions.");
  }
}

function stepFor({ name, deployment }: ConsentInputs): string {
  if (!deployment) return `make ${subject} in ${name}, as the placeholder`;
  if (isPlaceholder(deployment)) return `call off the hand-back of ${name}`;
  return `stop upstream in ${name}, by turning ${subject} into the placeholder, and save its pod template there`;
}

/** The workers' own note on the Namespace is the proof, as they may have another delay, or not be running at all. */
async function stillAwaited(
  api: KubeApi,
  name: string,
  { takeOverDelay }: TakeOverValues,
): Promise<string | undefined> {
  const inputs = await readConsentInputs(api, name, {});
  const consent = consentOf(inputs, { takeOverDelay }, Date.now());
  if (consent.state === 'paused' || consent.state === 'stopped' || consent.cause === 'upstream-deployment') {
    throw new Error(`namespace ${name} will not become active. ${consent.message} Run: ${consent.command}`);
  }
  const isNoted = activeSince(inputs.namespace) !== undefined;
  if (isNoted && consentOf(inputs, { takeOverDelay: 0 }, Date.now()).state === 'active') return undefined;
  if (consent.until) return `${consent.message} Work starts at ${formatTime(consent.until)}.`;
  if (consent.state !== 'active') return consent.message;
  // The workers leave no note where there is nothing to work on.
  const classes = await api.list(MachineClasses, { namespace: name, metadataOnly: true, limit: 1 });
  return classes.length === 0 ? undefined : `No worker has started on ${name} yet. Is one running that serves it?`;
}
