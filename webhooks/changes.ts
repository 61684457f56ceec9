/** From what a sender says has changed to the keys that should wake. */
import * as z from 'zod';
import { defaultTargetId, parseKey } from '../kube/rules/key.ts';
import { type Change, followerNote, type Route, route, routeNode } from '../kube/rules/routing.ts';
import type { WebhookDependencies } from './dependencies.ts';

export interface Report extends Change {
  /** Which target a Node is in. */
  readonly targetId?: string | undefined;
  /** The change may not be readable yet. */
  readonly early?: boolean;
}

/** The type of the relay's event that says that changes to a target's Nodes may have been missed. */
export const resyncEventType = 'millwright.target.resync';

const short = z.string().max(320);

/** The fields that routing reads. Parsing drops all others, so nothing else of a payload gets any further. */
export const glimpseSchema = z.object({
  kind: short,
  metadata: z.object({
    name: short,
    namespace: short.optional(),
    uid: short.regex(/^[-\w]*$/).optional(),
    resourceVersion: short.optional(),
    deletionTimestamp: short.optional(),
    generation: z.number().optional(),
    finalizers: z.array(short).optional(),
    ownerReferences: z
      .array(z.object({ apiVersion: short, kind: short, name: short, uid: short, controller: z.boolean().optional() }))
      .optional(),
  }),
  // Only a Machine's is read, and other kinds have a `class` of another shape.
  spec: z
    .object({ class: z.object({ name: short.optional() }).optional() })
    .optional()
    .catch(undefined),
});

export async function routeReports(dependencies: WebhookDependencies, reports: readonly Report[]): Promise<Route[]> {
  const nodes = reports.filter(({ object }) => object.kind === 'Node');
  const targetOf = ({ targetId }: Report): string => targetId ?? defaultTargetId;
  const followers = await dependencies.notes.getMany(
    nodes.map((node) => followerNote(targetOf(node), node.object.metadata.name)),
  );
  const served = reports.filter(({ object: { kind, metadata } }) =>
    dependencies.serves(kind === 'Namespace' ? metadata.name : (metadata.namespace ?? '')),
  );
  return [
    ...nodes.flatMap((node, index) => routeNode(node, targetOf(node), followers[index], node.early)),
    ...served.flatMap(route),
  ].filter(({ key }) => parseKey(key));
}
