/** The pool's poll asks each target's key to list its Nodes, and hands it what it has just listed. */
import { second } from '../../../kube/kinds/duration.ts';
import { everywhere, keyFor, periodicKey } from '../../../kube/rules/key.ts';
import type { Clusters } from '../../runtime/clusters.ts';
import type { Services } from '../../runtime/services.ts';
import { polledNote } from '../api-health.ts';
import type { Inventory } from './inventory.ts';

export type Claim = readonly [machineKey: string, nodeName: string];

const claimsNote = (targetId: string): string => `node-claims/${targetId}`;
const secretNote = (targetId: string): string => `listed-secret/${targetId}`;
/** How late the pass that was asked for may come. */
const leewayMs = 30 * second;

/** Each list costs a TLS handshake, and thousands at once would keep every other job waiting. */
const batches = { targets: 100, apartMs: 2500, shareOfPeriod: 0.8 };

/** By its place in the list and not by chance, so that each target keeps the period. */
export function staggerMs(index: number, targets: number, periodMs: number): number {
  const fittingMs = (periodMs * batches.shareOfPeriod) / Math.ceil(targets / batches.targets);
  return Math.floor(index / batches.targets) * Math.floor(Math.min(batches.apartMs, fittingMs));
}

export async function askForNodePolls(
  { notes, waker, settings, clock }: Services,
  clusters: Clusters,
  inventories: readonly Inventory[],
): Promise<void> {
  const withMachines = inventories.filter((inventory) => inventory.ofKind('Machine').length > 0);
  const listed = await clusters.listTargets(withMachines.map(({ namespace }) => namespace));
  const targets = new Map<string, { secretVersion?: string | undefined; claims: Claim[] }>();
  for (const inventory of withMachines) {
    const { id, secretVersion } = listed.get(inventory.namespace) ?? {};
    if (id === undefined) continue;
    const target = targets.get(id) ?? { secretVersion, claims: [] };
    targets.set(id, target);
    for (const { name, nodeName } of inventory.ofKind('Machine')) {
      if (nodeName) target.claims.push([keyFor('Machine', inventory.namespace, name), nodeName]);
    }
  }

  await notes.set(polledNote(everywhere), String(clock.now()), settings.machineSafetyApiserverStatuscheckPeriod);
  const wakeUps = await Promise.all(
    [...targets].map(async ([id, { secretVersion, claims }], index) => {
      const afterMs = staggerMs(index, targets.size, settings.pollPeriod);
      await notes.set(claimsNote(id), JSON.stringify(claims), 2 * settings.pollPeriod + leewayMs);
      if (secretVersion)
        await notes.set(secretNote(id), `${clock.now() + afterMs} ${secretVersion}`, afterMs + leewayMs);
      return { key: periodicKey('Nodes', id), afterMs };
    }),
  );
  if (wakeUps.length > 0) await waker.wake(wakeUps);
}

/** Undefined if no recent poll of the pool has found machines in that target. */
export async function claimsOn({ notes }: Services, targetId: string): Promise<Claim[] | undefined> {
  const note = await notes.get(claimsNote(targetId));
  return note === undefined ? undefined : JSON.parse(note);
}

/** It serves one pass, and not one that comes early, since that may have been woken by a change of the Secret. */
export async function takeSecretVersion({ notes, clock }: Services, targetId: string): Promise<string | undefined> {
  const note = await notes.get(secretNote(targetId));
  if (note === undefined) return undefined;
  await notes.remove(secretNote(targetId));
  const [dueAt, version] = note.split(' ');
  return Number(dueAt) <= clock.now() ? version : undefined;
}
