/**
 * The poll is what makes events optional and Redis disposable. It lists the control cluster's objects, and wakes each key
 * whose entry is missing, differs from the lists or is overdue. An idle fleet costs it a few list calls and no passes.
 * It never calls a target: each has a key of its own for that, so that one cannot stall another.
 */

import type { MachineDisruptionBudget } from '../../../kube/kinds/machine-disruption-budget.ts';
import type { NamespacedObject } from '../../../kube/kinds/meta.ts';
import { clusterStatusNote, parseClusterStatus } from '../../../kube/rules/cluster-status.ts';
import { isRequested } from '../../../kube/rules/extension.ts';
import { everywhere, keyOf, parseKey, periodicKey } from '../../../kube/rules/key.ts';
import { observedVersion } from '../../../kube/rules/routing.ts';
import type { Report } from '../../../queue/ports.ts';
import type { Clusters } from '../../runtime/clusters.ts';
import type { ConsentReading } from '../../runtime/consent-reader.ts';
import { gone, waiting } from '../../runtime/outcome.ts';
import type { Services, Tally } from '../../runtime/services.ts';
import { tick } from '../../runtime/shared-read.ts';
import { needsConsentPass } from '../consent.ts';
import { listBudgets, staleBudgets } from './budgets.ts';
import { Inventory, isOverdue } from './inventory.ts';
import { listMachineObjects } from './listing.ts';
import { askForNodePolls } from './targets.ts';

class Inventories extends Map<string, Inventory> {
  readonly tally: Tally | undefined;

  constructor(tally?: Tally) {
    super();
    this.tally = tally;
  }

  add(object: NamespacedObject): void {
    const { namespace } = object.metadata;
    if (!this.has(namespace)) this.set(namespace, new Inventory(namespace));
    this.get(namespace)?.add(object);
    this.tally?.add(object);
  }
}

export async function pollPool(services: Services, clusters: Clusters): Promise<Report> {
  const { clock, settings, connections } = services;
  const listedAt = clock.now();
  const readings = await clusters.consent.ofAll();
  const served = settings.namespaces || settings.gardener ? [...readings.keys()] : undefined;
  const begin = (): Inventories => new Inventories(services.beginSnapshot?.());
  const { sink: inventories, unread } = await listMachineObjects(connections.control, served, begin);

  const active: Inventory[] = [];
  for (const [namespace, reading] of readings) {
    const inventory = inventories.get(namespace);
    await wakeExtension(services, reading);
    if (inventory) await wakeStale(services, inventory, reading, listedAt);
    if (inventory && reading.consent.state === 'active') active.push(inventory);
  }
  // A poll of its own puts the failure on record for that namespace alone.
  await wake(
    services,
    unread.flatMap((namespace) => [periodicKey('Poll', namespace), periodicKey('Consent', namespace)]),
  );
  const budgets = await listBudgets(connections.control, served);
  for (const budget of budgets) inventories.tally?.add(budget);
  await wakeBudgets(
    services,
    budgets.filter(({ metadata }) => readings.get(metadata.namespace)?.consent.state === 'active'),
  );
  await wakeVanished(
    services,
    inventories,
    { unread: new Set(unread), budgets: new Set(budgets.map(keyOf)) },
    listedAt,
  );
  await inventories.tally?.publish(unread);
  const tookMs = clock.now() - listedAt;
  // Last, since thousands of targets' passes would slow the rest of this one down.
  await askForNodePolls(services, clusters, active);

  // Counted from the start, to keep step with a schedule; but a slow poll still leaves the API server some peace.
  const nextAt = Math.max(listedAt + settings.pollPeriod, clock.now() + tookMs);
  return { outcome: waiting('poll', 'Looks for changes that no event announced.', nextAt) };
}

export async function pollNamespace(services: Services, clusters: Clusters, namespace: string): Promise<Report> {
  const listedAt = services.clock.now();
  const reading = await clusters.consent.of(namespace, tick());
  if (reading.consent.cause === 'not-opted-in') return { outcome: gone };
  const { sink } = await listMachineObjects(services.connections.control, [namespace], () => new Inventories());
  const inventory = sink.get(namespace);
  if (inventory) await wakeStale(services, inventory, reading, listedAt);
  if (reading.consent.state === 'active')
    await wakeBudgets(services, await listBudgets(services.connections.control, [namespace]));
  return { outcome: gone, seen: inventory?.ofKind('MachineClass').flatMap(({ uid }) => observedVersion(uid, 1) ?? []) };
}

async function wakeStale(
  services: Services,
  inventory: Inventory,
  reading: ConsentReading,
  listedAt: number,
): Promise<void> {
  const { entries, notes, clock } = services;
  const consentKey = periodicKey('Consent', inventory.namespace);
  const [[entry], note] = await Promise.all([
    entries.getMany([consentKey]),
    notes.get(clusterStatusNote(inventory.namespace)),
  ]);
  if (!entry || isOverdue(entry, clock.now()) || needsConsentPass(reading, parseClusterStatus(note))) {
    await wake(services, [consentKey]);
  }
  const { state, since: activeSince = 0 } = reading.consent;
  if (state !== 'active') return;
  const known = await entries.getMany(inventory.keys());
  await wake(services, inventory.staleKeys(known, { activeSince, listedAt, now: clock.now() }));
}

async function wakeBudgets(services: Services, budgets: readonly MachineDisruptionBudget[]): Promise<void> {
  if (budgets.length === 0) return;
  await wake(services, staleBudgets(budgets, await services.entries.getMany(budgets.map(keyOf)), services.clock.now()));
}

async function wakeExtension(services: Services, { inputs }: ConsentReading): Promise<void> {
  if (!inputs?.extension) return;
  const key = keyOf(inputs.extension);
  const [entry] = await services.entries.getMany([key]);
  if (!entry || isOverdue(entry, services.clock.now()) || isRequested(inputs.extension)) await wake(services, [key]);
}

/** A key whose object went unannounced gets a last pass, which takes it off the schedule. */
async function wakeVanished(
  services: Services,
  inventories: Inventories,
  { unread, budgets }: Record<'unread' | 'budgets', ReadonlySet<string>>,
  listedAt: number,
): Promise<void> {
  const heldSecrets = periodicKey('Secrets', everywhere);
  const keys = new Set([heldSecrets]);
  for await (const [text, entry] of services.entries.scan()) {
    const key = parseKey(text);
    if (text === heldSecrets && !isOverdue(entry, listedAt)) keys.delete(text);
    if (!key || key.scope === everywhere || entry.passedAt > listedAt || unread.has(key.scope)) continue;
    const inventory = inventories.get(key.scope);
    const isListed = !['Node', 'Nodes', 'Poll', 'Extension'].includes(key.kind);
    const isAlive = key.name === '-' ? inventory !== undefined : inventory?.has(text) || budgets.has(text);
    if (isListed ? isAlive : !isOverdue(entry, listedAt)) continue;
    keys.add(text);
    if (key.kind === 'Machine') keys.add(periodicKey('OrphanVms', key.scope));
    if (key.kind === 'MachineClass') keys.add(periodicKey('Secrets', key.scope));
  }
  await wake(services, [...keys]);
}

async function wake({ waker }: Services, keys: readonly string[]): Promise<void> {
  if (keys.length > 0) await waker.wake(keys.map((key) => ({ key })));
}
