/**
 * The poll is what makes events optional and Redis disposable. It lists the objects, and wakes each key whose entry is
 * missing, differs from the lists or is overdue. An idle fleet costs it a few list calls and no passes.
 */
import pMap from 'p-map';
import type { NamespacedObject } from '../../kube/kinds/meta.ts';
import { machineResources, Nodes } from '../../kube/kinds/resources.ts';
import { type Summary, summarize } from '../../kube/rules/digest.ts';
import { keyFor, parseKey, periodicKey } from '../../kube/rules/key.ts';
import { observedVersion } from '../../kube/rules/routing.ts';
import type { Report } from '../../queue/ports.ts';
import type { Clusters } from '../runtime/clusters.ts';
import { gone, waiting } from '../runtime/outcome.ts';
import type { Services, Tally, Target } from '../runtime/services.ts';
import { abandonmentTest, Inventory, isOverdue, type NodesByName } from './inventory.ts';

type Inventories = Map<string, Inventory>;

interface Sharers {
  readonly target: Target | undefined;
  readonly inventories: Inventory[];
}

const targetsAtOnce = 16;
const vanishedMs = 30_000;

/** Says that the last poll found nothing behind a key, for passes that cannot look for themselves. */
export function vanishedNote(key: string): string {
  return `vanished/${key}`;
}

/** Polls one namespace on request, or all of them on schedule. */
export async function poll(services: Services, clusters: Clusters, namespace: string | undefined): Promise<Report> {
  const { clock, settings } = services;
  const listedAt = clock.now();
  const tally = namespace === undefined ? services.beginSnapshot?.() : undefined;
  const inventories = await takeInventory(services, clusters, namespace, tally);

  const groups = await groupByTarget(clusters, inventories);
  const isAbandoned = abandonmentTest([...inventories.values()], listedAt);
  const survey = async ({ target, inventories }: Sharers): Promise<void> => {
    const nodes = target && (await listNodes(services, target));
    for (const inventory of inventories) {
      const entries = await services.entries.getMany(inventory.keys());
      await wake(services, inventory.staleKeys(entries, nodes, { listedAt, now: clock.now() }));
    }
    if (!target || !nodes || namespace !== undefined) return;
    const abandoned = [...nodes.values()].filter(isAbandoned).map(({ name }) => keyFor('Node', target.id, name));
    await wake(services, abandoned);
  };
  await pMap(groups, survey, { concurrency: targetsAtOnce });

  if (namespace !== undefined) {
    const classes = inventories.get(namespace)?.ofKind('MachineClass') ?? [];
    return { outcome: gone, seen: classes.flatMap(({ uid }) => observedVersion(uid, 1) ?? []) };
  }
  await wakeVanished(services, inventories, listedAt);
  await tally?.publish();
  // Counted from the start, to keep step with a schedule; but a slow poll still leaves the API server some peace.
  const nextAt = Math.max(listedAt + settings.pollPeriod, 2 * clock.now() - listedAt);
  return { outcome: waiting('poll', 'Looks for changes that no event announced.', nextAt) };
}

async function takeInventory(
  { connections }: Services,
  clusters: Clusters,
  only: string | undefined,
  tally: Tally | undefined,
): Promise<Inventories> {
  const inventories: Inventories = new Map();
  for (const resource of machineResources) {
    const objects = only ? connections.control.scan(resource, { namespace: only }) : clusters.scanServed(resource);
    for await (const object of objects as AsyncIterable<NamespacedObject>) {
      const { namespace } = object.metadata;
      const inventory = inventories.get(namespace) ?? new Inventory(namespace);
      inventories.set(namespace, inventory);
      inventory.add(object);
      tally?.add(object);
    }
  }
  return inventories;
}

/** Namespaces that reach one target with the same credentials share one list of its Nodes. */
async function groupByTarget(clusters: Clusters, inventories: Inventories): Promise<Sharers[]> {
  const groups = new Map<Target | undefined, Sharers>();
  const place = async (inventory: Inventory): Promise<void> => {
    const needsNodes = inventory.ofKind('Machine').length > 0;
    const targeting = needsNodes ? await clusters.targetOf(inventory.namespace).catch(() => undefined) : undefined;
    const target = targeting?.kind === 'target' ? targeting.target : undefined;
    const group = groups.get(target) ?? { target, inventories: [] };
    groups.set(target, group);
    group.inventories.push(inventory);
  };
  await pMap(inventories.values(), place, { concurrency: targetsAtOnce });
  return [...groups.values()];
}

async function listNodes({ log }: Services, { id, api }: Target): Promise<NodesByName> {
  const nodes = new Map<string, Summary>();
  try {
    for await (const node of api.scan(Nodes)) nodes.set(node.metadata.name, summarize(node));
    return nodes;
  } catch (error) {
    log.warn({ target: id, cause: (error as Error).message }, 'the poll cannot list Nodes');
    return undefined;
  }
}

/** An object that went unannounced gets a last pass, which takes its key off the schedule. */
async function wakeVanished(services: Services, inventories: Inventories, listedAt: number): Promise<void> {
  const keys = new Set<string>();
  for await (const [text, entry] of services.entries.scan()) {
    const key = parseKey(text);
    if (!key || entry.passedAt > listedAt || inventories.get(key.scope)?.has(text)) continue;
    if (key.kind === 'Node' || key.kind === 'Poll') {
      if (key.scope !== '-' && isOverdue(entry, listedAt)) keys.add(text);
      continue;
    }
    await services.notes.set(vanishedNote(text), '1', vanishedMs);
    keys.add(text);
    if (key.kind === 'Machine') keys.add(periodicKey('OrphanVms', key.scope));
    if (key.kind === 'MachineClass') keys.add(periodicKey('Secrets', key.scope));
  }
  await wake(services, [...keys]);
}

async function wake({ waker }: Services, keys: readonly string[]): Promise<void> {
  if (keys.length > 0) await waker.wake(keys.map((key) => ({ key })));
}
