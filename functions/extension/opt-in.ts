/** Reconcile and restore. Neither reaches the shoot, which may be asleep. */
import { modify } from '../../kube/client/modify.ts';
import type { Deployment } from '../../kube/kinds/core.ts';
import { minute } from '../../kube/kinds/duration.ts';
import { Extensions, extensionFinalizer } from '../../kube/kinds/gardener.ts';
import { Deployments, MachineClasses, Namespaces } from '../../kube/kinds/resources.ts';
import { upstreamDeploymentName } from '../../kube/kinds/wire-keys.ts';
import { isPlaceholder } from '../../kube/rules/consent.ts';
import { hasOptedIn, missingDrivers } from '../../kube/rules/extension.ts';
import { addFinalizer, isDeleting } from '../../kube/rules/metadata.ts';
import { placeholderProblem } from '../../kube/rules/placeholder.ts';
import type { Outcome } from '../../queue/ports.ts';
import { gone, waiting } from '../runtime/outcome.ts';
import { type Scope, Unservable } from './scope.ts';
import { offerMetrics } from './scraping.ts';
import { requestShootAccess } from './shoot-access.ts';
import { answer, closeRequest } from './status.ts';

/** A new pool token must reach each shoot's Prometheus before its alert fires, which takes 15 minutes. */
const recheckMs = 10 * minute;

export async function optIn(scope: Scope): Promise<Outcome> {
  const { pass, options, namespace: name } = scope;
  const { control } = pass.cluster;
  const [namespace, classes, deployment] = await Promise.all([
    control.get(Namespaces, { name }),
    control.list(MachineClasses, { namespace: name }),
    control.get(Deployments, { namespace: name, name: upstreamDeploymentName }),
  ]);
  const upstream = deployment && !isPlaceholder(deployment) && !isDeleting(deployment) ? deployment : undefined;
  const problem = missingDrivers(namespace, classes, options.providers) ?? (upstream && placeholderProblem(upstream));
  // One odd class in a shoot that is ours already must not make Gardener give up on it.
  if (problem && deployment && isPlaceholder(deployment)) throw new Error(problem);
  if (problem) throw new Unservable(`${problem} The shoot stays with ${upstreamDeploymentName}.`);

  const held = await modify(control, Extensions, scope.extension, (draft) => addFinalizer(draft, extensionFinalizer));
  if (!held) return gone;
  scope.extension = held;
  await requestShootAccess(control, name);
  await offerMetrics(scope);
  if (upstream && hasOptedIn(namespace)) await replaceUpstream(scope, upstream);

  await answer(scope, { state: 'Succeeded', description: "Millwright manages this shoot's machines." });
  await closeRequest(scope);
  return waiting('extension', "Keeps the shoot's access and metrics in place.", pass.clock.now() + recheckMs);
}

/** An update that changes nothing leaves the work to the webhook, without which gardenlet would undo it anyway. */
async function replaceUpstream({ pass }: Scope, deployment: Deployment): Promise<void> {
  if (isPlaceholder(await pass.cluster.control.update(Deployments, deployment))) return;
  throw new Error(`Millwright's mutating webhook was not applied to the Deployment ${upstreamDeploymentName}.`);
}
