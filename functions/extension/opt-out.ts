/** Migrate and delete. Neither leaves a finalizer that would hold the namespace. */
import { modify } from '../../kube/client/modify.ts';
import { releaseNodes } from '../../kube/client/release.ts';
import { second } from '../../kube/kinds/duration.ts';
import { Extensions, extensionFinalizer } from '../../kube/kinds/gardener.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import { Deployments, Machines, Namespaces } from '../../kube/kinds/resources.ts';
import { parseTime } from '../../kube/kinds/time.ts';
import { OwnAnnotation, upstreamDeploymentName } from '../../kube/kinds/wire-keys.ts';
import { hasFinalizer, isDeleting, removeFinalizer, setAnnotation } from '../../kube/rules/metadata.ts';
import type { Outcome } from '../../queue/ports.ts';
import { gone, settled, waiting } from '../runtime/outcome.ts';
import type { Scope } from './scope.ts';
import { withdrawMetrics } from './scraping.ts';
import { dropShootAccess, requestShootAccess } from './shoot-access.ts';
import { answer, closeRequest } from './status.ts';

/** A pass may go on for two seconds after consent has ended, and a deletion's time is rounded down to the second. */
const windDownMs = 4 * second;

/** The Nodes keep their finalizer, as the other seed's pool goes on with them. */
export async function migrate(scope: Scope): Promise<Outcome> {
  await dropShootAccess(scope.pass.cluster.control, scope.namespace);
  await withdrawMetrics(scope.pass.cluster.control, scope.namespace);
  await answer(scope, { state: 'Succeeded', description: 'Millwright has let go of this shoot in this seed.' });
  await closeRequest(scope);
  await releaseExtension(scope);
  return isDeleting(scope.extension) ? gone : settled;
}

export async function remove(scope: Scope): Promise<Outcome> {
  const { pass, extension, namespace: name } = scope;
  const { control } = pass.cluster;
  if (!hasFinalizer(extension, extensionFinalizer)) return settled;
  const [machines, deployment, namespace] = await Promise.all([
    control.list(Machines, { namespace: name, metadataOnly: true }),
    control.get(Deployments, { namespace: name, name: upstreamDeploymentName }),
    control.get(Namespaces, { name }),
  ]);
  const remains = (object: KubeObject | undefined): object is KubeObject => object !== undefined && !isDeleting(object);
  const last = extension.status?.lastOperation;
  const isHandedBack = last?.type === 'Delete' && last.state === 'Succeeded';

  if (machines.length > 0 && remains(deployment) && remains(namespace) && !isHandedBack) {
    const quietAt = (parseTime(extension.metadata.deletionTimestamp) ?? 0) + windDownMs;
    if (pass.clock.now() < quietAt) return waiting('extension', 'Waits for passes under way to end.', quietAt);
    await handBack(scope, machines, namespace);
  }
  // Machines that go with their namespace still need the target, and release it themselves.
  if (machines.length === 0 || remains(namespace)) await dropShootAccess(control, name);
  await withdrawMetrics(control, name);
  await releaseExtension(scope);
  return gone;
}

/** The status records that this is done, since it cannot be repeated once the access is gone. */
async function handBack(scope: Scope, machines: readonly Machine[], namespace: KubeObject): Promise<void> {
  const { cluster, ownersOf } = scope.pass;
  await requestShootAccess(cluster.control, scope.namespace);
  try {
    if (!cluster.target) throw new Error('the namespace has no target yet');
    const isClaimedElsewhere = async ({ metadata }: KubeObject): Promise<boolean> =>
      (await ownersOf(metadata.name)).some((owner) => owner.metadata.namespace !== scope.namespace);
    await releaseNodes(cluster.target, { machines, isClaimedElsewhere });
  } catch (cause) {
    const message = `The shoot cannot be reached, so its Nodes still have our finalizer: ${(cause as Error).message}`;
    throw new Error(message, { cause });
  }
  await modify(cluster.control, Namespaces, namespace, (draft) =>
    setAnnotation(draft, OwnAnnotation.active, undefined),
  );
  await answer(scope, { state: 'Succeeded', description: `The shoot is back with ${upstreamDeploymentName}.` });
}

async function releaseExtension({ pass, extension }: Scope): Promise<void> {
  await modify(pass.cluster.control, Extensions, extension, (draft) => removeFinalizer(draft, extensionFinalizer));
}
