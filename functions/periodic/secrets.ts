/** Keeps our finalizer on the Secrets of one namespace that its classes and machines cannot do without. */
import { modify } from '../../kube/client/modify.ts';
import type { Secret } from '../../kube/kinds/core.ts';
import { MachineClasses, Machines, Secrets } from '../../kube/kinds/resources.ts';
import { Finalizer, targetSecret } from '../../kube/kinds/wire-keys.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { addFinalizer, hasFinalizer, isDeleting, removeFinalizer } from '../../kube/rules/metadata.ts';
import type { Report } from '../../queue/ports.ts';
import { secretNamesOf } from '../runtime/cloud/class-secrets.ts';
import { failed, gone, settled, waiting } from '../runtime/outcome.ts';
import type { Pass, Reconcile } from '../runtime/pass.ts';
import type { Services } from '../runtime/services.ts';
import { retryDelay } from '../runtime/settings.ts';

export const reconcileSecrets: Reconcile = async (pass) => {
  const { clock, settings } = pass;
  const { control } = pass.cluster;
  const namespace = pass.key.scope;
  // Secrets first: a finalizer is then only removed on the word of a later read.
  const secrets = await control.list(Secrets, { namespace, metadataOnly: true });
  const classes = await control.list(MachineClasses, { namespace });
  const needed = new Set(classes.flatMap(secretNamesOf));
  if (secrets.some(({ metadata }) => metadata.name === targetSecret.name) && (await hasMachines(pass))) {
    needed.add(targetSecret.name);
  }
  for (const secret of secrets) await protect(pass, secret, needed.has(secret.metadata.name));
  if (classes.length === 0 && needed.size === 0) return gone;

  // Secrets are not watched, so one that is yet to come, or waits to go, is looked for more often.
  const lasting = new Set(secrets.filter((secret) => !isDeleting(secret)).map(({ metadata }) => metadata.name));
  const pause = [...needed].every((name) => lasting.has(name)) ? retryDelay.long : settings.pollPeriod;
  return waiting('secrets', 'Keeps the Secrets that are in use from being deleted.', clock.now() + pause);
};

/** Finds Secrets whose last class went while Redis was lost. No other object is left to lead the poll to them. */
export async function findHeldSecrets({ connections, settings, waker }: Services): Promise<Report> {
  const holders = new Set<string>();
  const search = async (namespace: string | undefined): Promise<void> => {
    for await (const secret of connections.control.scan(Secrets, { namespace, metadataOnly: true })) {
      if (hasFinalizer(secret, Finalizer.secret)) holders.add(secret.metadata.namespace);
    }
  };
  let failure: Error | undefined;
  for (const namespace of settings.namespaces ?? [undefined]) {
    await search(namespace).catch((error) => {
      failure = error;
    });
  }
  await waker.wake([...holders].map((namespace) => ({ key: periodicKey('Secrets', namespace) })));
  return { outcome: failure ? failed('api-error', failure.message, retryDelay.long) : settled };
}

async function hasMachines({ cluster, key }: Pass): Promise<boolean> {
  return (await cluster.control.list(Machines, { namespace: key.scope, metadataOnly: true, limit: 1 })).length > 0;
}

async function protect({ cluster }: Pass, listed: Secret, needed: boolean): Promise<void> {
  if (needed === hasFinalizer(listed, Finalizer.secret) || (needed && isDeleting(listed))) return;
  const secret = await cluster.control.get(Secrets, listed.metadata);
  const edit = needed ? addFinalizer : removeFinalizer;
  if (secret) await modify(cluster.control, Secrets, secret, (draft) => edit(draft, Finalizer.secret));
}
