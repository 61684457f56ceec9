/** `rollout status`: a pipeline waits on its exit code, so anything but a complete rollout is an error. */
import { setTimeout as sleep } from 'node:timers/promises';
import pTimeout from 'p-timeout';
import { budgetRow, budgetText } from '../../inspect/fleet/budgets.ts';
import { counted, printable, span, stateText } from '../../inspect/fleet/wording.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { MachineDeployment } from '../../kube/kinds/machine-deployment.ts';
import { MachineDeployments, MachineDisruptionBudgets } from '../../kube/kinds/resources.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import { integerAnnotation, isObserved, sizeOf } from '../../kube/rules/replication.ts';
import { progressingOf, type RolloutStatus, rolloutStatusOf } from '../../kube/rules/rollout-status.ts';
import { readConsents, settingsFromEnvironment } from '../inspect/consents.ts';
import type { KubectlValues } from '../kubectl-flags.ts';
import { withDeployment } from './deployment.ts';

interface StatusValues extends KubectlValues {
  readonly timeout: number;
  readonly watch: boolean;
  readonly revision?: number;
}

const failures: Partial<Record<RolloutStatus, string>> = {
  halted: 'has halted',
  'deadline-exceeded': 'has exceeded its progress deadline',
  'rolled-back': 'failed, and was rolled back',
};

/** The longest delay that a timer takes. */
const longestTimeoutMs = 2 ** 31 - 1;

export function followRollout(words: readonly string[], values: StatusValues): Promise<void> {
  const { timeout } = values;
  const following = withDeployment(words, values, (deployment, api) => follow(api, deployment, values));
  const milliseconds = timeout > 0 && timeout <= longestTimeoutMs ? timeout : Number.POSITIVE_INFINITY;
  return pTimeout(following, {
    milliseconds,
    message: `timed out after ${span(timeout)}; the rollout is not complete`,
  });
}

async function follow(api: KubeApi, first: MachineDeployment, values: StatusValues): Promise<void> {
  const { namespace, name, uid } = first.metadata;
  const watched = integerAnnotation(first, Annotation.revision) ?? 0;
  let shown: string | undefined;
  const show = (line: string, write = console.log): void => {
    if (line !== shown) write(printable(line));
    shown = line;
  };

  for (let deployment: MachineDeployment | undefined = first; ; ) {
    if (deployment?.metadata.uid !== uid || isDeleting(deployment)) throw new Error(`${name} has been deleted`);
    const revision = integerAnnotation(deployment, Annotation.revision);
    if (values.revision && isObserved(deployment) && revision !== values.revision) {
      throw new Error(`${name} is at revision ${revision}, not ${values.revision}`);
    }
    const status = rolloutStatusOf(deployment, watched);
    if (status === 'complete') return console.log(`machinedeployment "${name}" successfully rolled out`);
    if (failures[status]) {
      const cause = status === 'rolled-back' ? '' : `: ${printable(progressingOf(deployment)?.message ?? '')}`;
      throw new Error(
        `the rollout of "${name}" ${failures[status]}${cause}\nSee: millwright why mcd/${name} -n ${namespace}`,
      );
    }

    if (shown === undefined) await warnIfInactive(api, namespace);
    show(
      `Waiting for machinedeployment "${name}": ${progressText(deployment, status)}${await budgetWait(api, deployment)}`,
    );
    if (!values.watch) throw new Error('the rollout is not complete');
    deployment = await nextReading(api, deployment, (problem) => show(`warning: ${problem}`, console.error));
  }
}

/** A rollout goes on through an outage of the API server, so the wait does too. */
async function nextReading(
  api: KubeApi,
  { metadata }: MachineDeployment,
  warn: (problem: string) => void,
): Promise<MachineDeployment | undefined> {
  for (;;) {
    await sleep(second);
    try {
      return await api.get(MachineDeployments, metadata);
    } catch (error) {
      if (!(error instanceof KubeError)) throw error;
      warn(error.message);
    }
  }
}

function progressText(deployment: MachineDeployment, status: RolloutStatus): string {
  if (!isObserved(deployment)) return 'no worker has seen its latest change yet.';
  const { replicas = 0, updatedReplicas = 0, availableReplicas = 0 } = deployment.status ?? {};
  const wanted = sizeOf(deployment);
  const counts = `${updatedReplicas} of ${counted(wanted, 'new machine')} made, ${replicas - updatedReplicas} old left, ${availableReplicas} available.`;
  return status === 'paused' ? `${counts} It is paused.` : counts;
}

/** Only an explanation, so budgets that cannot be read are left out. */
async function budgetWait(api: KubeApi, { metadata: { namespace, name } }: MachineDeployment): Promise<string> {
  const budgets = (await api.list(MachineDisruptionBudgets, { namespace }).catch(() => [])).map(budgetRow);
  const holding = budgets.filter(
    ({ waiting, turn, allowed }) => waiting.includes(name) || (turn === name && allowed === 0),
  );
  return holding.map((budget) => ` Budget ${budget.name}: ${budgetText(budget)}.`).join('');
}

async function warnIfInactive(api: KubeApi, namespace: string): Promise<void> {
  const readings = await readConsents(api, { ...settingsFromEnvironment(), namespaces: [namespace] });
  const consent = readings.get(namespace)?.consent;
  if (!consent || consent.state === 'active' || consent.state === 'unknown') return;
  console.error(printable(`warning: Millwright does not act in ${namespace}. Its state is ${stateText(consent)}`));
}
