/**
 * While an API server is down, kubelets cannot report either, and on its return every Node looks ill. So a cluster is
 * frozen during an outage, and its machines get a whole new health timeout afterwards.
 */
import pMap from 'p-map';
import { KubeError } from '../../kube/client/errors.ts';
import { modifyStatus } from '../../kube/client/modify.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import { afterFailedProbe, afterGoodProbe } from '../../kube/rules/api-health.ts';
import { everywhere, type Key, keyOf, periodicKey } from '../../kube/rules/key.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import type { Outcome } from '../../queue/ports.ts';
import { report } from '../machine/status.ts';
import { forgetApiHealth, readApiHealth, writeApiHealth } from '../runtime/api-health.ts';
import { gone, settled, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import type { Services } from '../runtime/services.ts';

const probesPerOutageLimit = 5;
const writesAtOnce = 10;
/** Keeps a period of zero from spinning. */
const shortestPause = second / 10;

/** No object need have this name: "not found" is an answer too. */
const probeName = 'millwright-probe';

/** Time for a poll that is due to get through the queue and its lists. */
const pollLeeway = 5 * second;

/** When a poll last had an answer from a namespace's target, or for `everywhere` from the control cluster. */
export const polledNote = (namespace: string): string => `polled/${namespace}`;

/** A poll that has succeeded is as good as a probe, so an idle cluster needs none. Gives nothing if one is due. */
export async function relyOnPoll({ notes, clock, settings }: Services, key: Key): Promise<Outcome | undefined> {
  const times = await notes.getMany([polledNote(key.scope), polledNote(everywhere)]);
  const polledAt = Math.min(...times.map(Number));
  const dueAt = polledAt + settings.machineSafetyApiserverStatuscheckPeriod;
  if (!(clock.now() < dueAt)) return undefined;
  const health = await readApiHealth({ notes, clock, key });
  if (health.frozen || health.downSince !== undefined) return undefined;
  await writeApiHealth({ notes, clock, key }, health);
  return waiting('api-probe', 'The API servers answer.', dueAt + Math.min(pollLeeway, (dueAt - polledAt) / 10));
}

export const probeApiHealth: Reconcile = async (pass) => {
  const { clock, settings } = pass;
  const { target } = pass.cluster;
  if (!target) return settled;
  const startedAt = clock.now();
  const [anyMachine, nodeProbe] = await Promise.allSettled([
    pass.cluster.control.list(Machines, { namespace: pass.key.scope, metadataOnly: true, limit: 1 }),
    target.get(Nodes, { name: probeName }),
  ]);
  if (anyMachine.status === 'rejected') return recordOutage(pass, causeOf('control', anyMachine), startedAt);
  if (anyMachine.value.length === 0) return forgetApiHealth(pass).then(() => gone);
  if (nodeProbe.status === 'rejected') return recordOutage(pass, causeOf('target', nodeProbe), startedAt);

  const health = await readApiHealth(pass);
  const machines = health.frozen ? await resetUnknownMachines(pass) : [];
  await writeApiHealth(pass, afterGoodProbe(health, clock.now()));
  if (health.frozen) pass.log.info({}, 'the API servers are back, and the freeze is lifted');
  await Promise.all(machines.map((machine) => pass.wake(keyOf(machine))));
  const period = Math.max(settings.machineSafetyApiserverStatuscheckPeriod, shortestPause);
  return waiting('api-probe', 'The API servers answer.', clock.now() + period);
};

function causeOf(server: string, { reason }: PromiseRejectedResult): string {
  if (reason instanceof KubeError) return `The ${server} API server does not answer: ${reason.message}`;
  throw reason;
}

export async function recordOutage(pass: Pass, cause: string, startedAt = pass.clock.now()): Promise<Outcome> {
  const limit = pass.settings.machineSafetyApiserverStatuscheckTimeout;
  const before = await readApiHealth(pass);
  const now = pass.clock.now();
  const health = afterFailedProbe(before, startedAt, now, limit);
  await writeApiHealth(pass, health);
  if (before.downSince === undefined) await pass.wake(periodicKey('Consent', pass.key.scope));
  if (health.frozen && !before.frozen) pass.log.warn({ cause }, 'an API server is down, so the cluster is frozen');

  const wakeAt = now + Math.max(limit / probesPerOutageLimit, shortestPause);
  return health.frozen
    ? waiting('api-freeze', `${cause.replace(/\.$/, '')}. Only deletions go on until it is back.`, wakeAt)
    : waiting('api-probe', `${cause.replace(/\.$/, '')}. If that lasts, the cluster is frozen.`, wakeAt);
}

/** Gives all the namespace's machines. */
async function resetUnknownMachines({ cluster, key, clock, log }: Pass): Promise<Machine[]> {
  const machines = await cluster.control.list(Machines, { namespace: key.scope });
  const description = 'The API servers are reachable again, so the health of the Node is judged anew';
  const reset = report('Running', { type: 'HealthCheck', state: 'Successful', description }, clock.now());
  const resetIfUnknown = (machine: Machine): Promise<unknown> =>
    modifyStatus(cluster.control, Machines, machine, (draft) => {
      if (phaseOf(draft) === 'Unknown') reset(draft);
    }).catch((error: unknown) => {
      // One machine that refuses a write must not keep its cluster frozen. Its health timeout starts anew all the same.
      if (!(error instanceof KubeError) || error.status < 400 || error.status >= 500) throw error;
      log.warn({ machine: machine.metadata.name, cause: error.message }, 'machine could not be reset after the freeze');
    });
  await pMap(machines, resetIfUnknown, { concurrency: writesAtOnce });
  return machines;
}
