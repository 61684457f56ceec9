/** Reasons not to start a pass at all. */
import { second } from '../../kube/kinds/duration.ts';
import { MachineDisruptionBudgets, Machines, machineResources } from '../../kube/kinds/resources.ts';
import { clusterStatusNote, isLongOutage, parseClusterStatus } from '../../kube/rules/cluster-status.ts';
import type { Consent } from '../../kube/rules/consent.ts';
import { type Key, periodicKey } from '../../kube/rules/key.ts';
import { isForceDeleted } from '../../kube/rules/machine-state.ts';
import { isDeleting } from '../../kube/rules/metadata.ts';
import type { Outcome, Run } from '../../queue/ports.ts';
import type { Clusters, Unusable } from './clusters.ts';
import { ConsentWithheld } from './consent-gate.ts';
import { outcomeOfError } from './failure.ts';
import { failed, gone } from './outcome.ts';
import type { Reconcile } from './pass.ts';
import type { Services } from './services.ts';

/** The state in which a pass begins. Its writes are checked again, each for itself. */
export async function consentToBegin(services: Services, clusters: Clusters, key: Key): Promise<Consent> {
  const { notes, clock, settings } = services;
  const noted = parseClusterStatus(await notes.get(clusterStatusNote(key.scope)));
  // Periodic jobs mostly only read, so they go by what the pool last found, and an idle cluster costs no request.
  if (key.name === '-' && noted?.consent.state === 'active') return noted.consent;

  const { consent } = await clusters.consent.activeOrFresh(key.scope);
  if (consent.since === undefined) return consent;
  // The end of an outage reaches the Namespace's record a moment after passes have begun again.
  const isJustBack = isLongOutage(noted, settings.machineSafetyApiserverStatuscheckTimeout);
  return { ...consent, since: isJustBack ? clock.now() : Math.max(consent.since, noted?.consent.since ?? 0) };
}

/** Leaves no digest, so the key gets a pass as soon as its namespace is active. */
export async function waitForConsent(services: Services, run: Run, key: Key, consent: Consent): Promise<Outcome> {
  const { notes, waker, connections, clock } = services;
  if (consent.cause === 'not-opted-in') return gone;
  const noted = parseClusterStatus(await notes.get(clusterStatusNote(key.scope)));
  if (noted?.consent.cause !== consent.cause) await waker.wake([{ key: periodicKey('Consent', key.scope) }]);

  const resource = [...machineResources, MachineDisruptionBudgets].find(({ kind }) => kind === key.kind);
  if (consent.state !== 'unknown') {
    if (!resource || !(await connections.control.get(resource, { namespace: key.scope, name: key.name }))) return gone;
  }
  return { ...outcomeOfError(new ConsentWithheld(key.scope, consent), clock.now()), alarm: run.previous?.alarm };
}

/** Nothing can be said about a machine's Node without its cluster, least of all that it is missing. */
export function waitForTarget({ reason, message, secret }: Unusable, reconcile: Reconcile): Reconcile {
  return async (pass) => {
    const { key, events } = pass;
    // Settled machines get no pass, so the Secret itself must say that it is refused.
    if (secret && key.name === '-') await events.warn(secret, reason, message);
    if (key.kind !== 'Machine') return reconcile(pass);
    const machine = await pass.cluster.control.get(Machines, { namespace: key.scope, name: key.name });
    if (!machine) return gone;
    if (isDeleting(machine) && isForceDeleted(machine)) return reconcile(pass);
    await events.warn(machine, reason, message);
    return failed('no-target', message, 2 * second);
  };
}
