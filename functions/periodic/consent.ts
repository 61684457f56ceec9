/** The one pass that runs in every state. It records the namespace's state, and sets work going when that is active. */
import { modify, modifyAsRead } from '../../kube/client/modify.ts';
import { hour, second } from '../../kube/kinds/duration.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import { Machines, machineResources, Namespaces, type Resource, Secrets } from '../../kube/kinds/resources.ts';
import { Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import {
  type ClusterStatus,
  clusterStatusNote,
  isLongOutage,
  parseClusterStatus,
} from '../../kube/rules/cluster-status.ts';
import { activeSince, type Consent } from '../../kube/rules/consent.ts';
import { isRecorded, recordConsent } from '../../kube/rules/consent-record.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { annotationOf, hasFinalizer, isDeleting, removeFinalizer, setAnnotation } from '../../kube/rules/metadata.ts';
import { carriedOverPause } from '../../kube/rules/pause.ts';
import type { Outcome } from '../../queue/ports.ts';
import type { Clusters } from '../runtime/clusters.ts';
import type { ConsentReading } from '../runtime/consent-reader.ts';
import { failed, gone, settled, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import { retryDelay } from '../runtime/settings.ts';
import { tick } from '../runtime/shared-read.ts';

/** Whether the poll, which has read the state too, finds something for this pass to do. */
export function needsConsentPass({ consent, inputs }: ConsentReading, noted: ClusterStatus | undefined): boolean {
  if (noted?.consent.cause !== consent.cause) return true;
  if (!inputs?.namespace) return false;
  const hasChanged = noted.consent.message !== consent.message || noted.consent.since !== consent.since;
  return hasChanged || isDeleting(inputs.namespace) || !isRecorded(inputs.namespace, consent.state);
}

export function reconcileConsent(clusters: Clusters): Reconcile {
  return async (pass) => {
    const { key, notes } = pass;
    const noted = parseClusterStatus(await notes.get(clusterStatusNote(key.scope)));
    const reading = await clusters.consent.of(key.scope, tick());
    const { consent, inputs } = reading;
    if (consent.state === 'unknown') return waitUntilReadable(pass, await publish(pass, consent, noted));
    if (!inputs) return gone;
    const { namespace } = inputs;

    const isEnding = namespace !== undefined && isDeleting(namespace) && consent.cause !== 'not-opted-in';
    if (isEnding && !(await hasAny(pass, [Machines]))) await removeOurFinalizers(pass);
    const isInUse = consent.cause !== 'not-opted-in' && (await hasAny(pass, machineResources));
    // An empty namespace gets no record, but loses one that no longer holds.
    const since = namespace && (isInUse || consent.state !== 'active') ? await record(pass, reading, noted) : undefined;
    if (!isInUse) {
      if (noted && consent.state === 'active') await pass.wake(periodicKey('Secrets', key.scope));
      await notes.remove(clusterStatusNote(key.scope));
      return gone;
    }

    await publish(pass, { ...consent, since: since ?? consent.since }, noted);
    if (consent.state === 'active') await pass.wake(periodicKey('Poll', key.scope));
    if (consent.until !== undefined) return waiting('upstream-lease', consent.message, consent.until);
    return settled;
  };
}

/** Gives the time from which timeouts count, if the namespace is active. */
async function record(
  { cluster, clock, settings }: Pass,
  { consent, inputs }: ConsentReading,
  noted: ClusterStatus | undefined,
): Promise<number | undefined> {
  const now = clock.now();
  const restart = isLongOutage(noted, settings.machineSafetyApiserverStatuscheckTimeout);
  const namespace = await modifyAsRead(cluster.control, Namespaces, inputs?.namespace as KubeObject, (draft) => {
    recordConsent(draft, consent.state, now, restart);
    // A pause that is only in Redis would be lost with it.
    if (inputs?.isPausedInRedis && annotationOf(draft, OwnAnnotation.paused) === undefined) {
      setAnnotation(draft, OwnAnnotation.paused, carriedOverPause);
    }
  });
  return consent.state === 'active' ? activeSince(namespace) : undefined;
}

async function publish(pass: Pass, consent: Consent, noted: ClusterStatus | undefined): Promise<ClusterStatus> {
  const { key, clock, notes, settings, log } = pass;
  const now = clock.now();
  const isSame = noted?.consent.state === consent.state;
  const status = { consent, stateSince: isSame ? noted.stateSince : now, seenAt: now };
  await notes.set(clusterStatusNote(key.scope), JSON.stringify(status), 2 * settings.minResyncPeriod + hour);
  if (!isSame) log.info({ state: consent.state, cause: consent.message }, "the namespace's state is known");
  return status;
}

/** The length of a short outage is measured closely, since only a long one restarts the timeouts. */
function waitUntilReadable({ settings }: Pass, { consent, stateSince, seenAt }: ClusterStatus): Outcome {
  const limit = settings.machineSafetyApiserverStatuscheckTimeout;
  const lookAgainBy = seenAt - stateSince < limit ? seenAt + Math.max(limit / 5, second) : undefined;
  return failed('consent-unknown', consent.message, retryDelay.short, lookAgainBy);
}

async function hasAny({ cluster, key }: Pass, resources: readonly Resource[]): Promise<boolean> {
  for (const resource of resources) {
    const found = await cluster.control.list(resource, { namespace: key.scope, metadataOnly: true, limit: 1 });
    if (found.length > 0) return true;
  }
  return false;
}

/** With no Machine left there is nothing to protect, and a finalizer would only keep the Namespace for ever. */
async function removeOurFinalizers({ cluster: { control }, key }: Pass): Promise<void> {
  for (const resource of [...machineResources.filter((each) => each !== Machines), Secrets] as Resource[]) {
    const finalizer = resource === Secrets ? Finalizer.secret : Finalizer.manager;
    for (const listed of await control.list(resource, { namespace: key.scope, metadataOnly: true })) {
      const object = hasFinalizer(listed, finalizer) && (await control.get(resource, listed.metadata));
      if (object) await modify(control, resource, object, (draft) => removeFinalizer(draft, finalizer));
    }
  }
}
