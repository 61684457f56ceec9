/** The page that explains one object, and its button. */
import type { FastifyInstance } from 'fastify';
import { keyFor, parseKey } from '../../kube/rules/key.ts';
import { parseRolloutSamples, rolloutSamplesNote } from '../../kube/rules/rollout-samples.ts';
import { explain, type ObjectReference } from '../fleet/explanation.ts';
import { isRowKind, keyOfRow } from '../fleet/rows.ts';
import { relative } from '../fleet/wording.ts';
import { chartOf } from './chart.ts';
import { schema } from './fleet.ts';
import { pageOf, type Query } from './paging.ts';
import { type PageSources, read } from './reading.ts';
import { refusal, sendPage } from './templates.ts';

interface Route {
  Params: { '*': string };
  Querystring: Query;
}

const listedAtOnce = 20;

export function addWhy(app: FastifyInstance, sources: PageSources): void {
  const { backend, waker } = sources;

  app.get<Route>('/why/*', { schema }, async ({ params, query }, reply) => {
    const object = objectAt(params['*']);
    const { kind, namespace, name } = object;
    const key = keyFor(kind, namespace, name);
    const [{ frame, ...reading }, history, samples] = await Promise.all([
      read(sources, namespace),
      backend.history.read(key),
      kind === 'MachineDeployment' ? backend.notes.get(rolloutSamplesNote(namespace, name)) : undefined,
    ]);
    const now = Date.now();
    const why = explain(object, { ...reading, history, now }, Number.POSITIVE_INFINITY);
    // An object that is newer than the snapshot has a history too, and must not be called gone.
    const isKnown =
      why.exists || (history[0] && history[0].at < frame.takenAt && !reading.facts.get(namespace)?.unlisted);
    if (!isKnown) throw refusal(404, `The latest listing has no ${kind} ${namespace}/${name}.`);
    // Samples outlive a deployment, and are not its namesake's.
    const createdAt = reading.rows.find((row) => keyOfRow(row) === key)?.createdAt ?? now;
    const ownSamples = parseRolloutSamples(samples).filter(({ at }) => at >= createdAt);
    return sendPage(reply, 'why', {
      ...{ ...frame, title: name, ...why },
      members: pageOf(why.members.shown, listedAtOnce, query),
      olderClass: pageOf(why.olderClass.shown, listedAtOnce, query, 'older'),
      chart: chartOf(ownSamples, now),
      request: requestText(Number(query.asked), reading.passes.get(key)?.passedAt, now),
    });
  });

  app.post<Route>('/wake/*', async ({ params }, reply) => {
    const { kind, namespace, name } = objectAt(params['*']);
    const key = keyFor(kind, namespace, name);
    const asked = Date.now();
    await backend.locks.allowRetry(key);
    await waker.wake([{ key }]);
    return reply.redirect(`/why/${key}?asked=${asked}`, 303);
  });
}

function requestText(askedAt: number, passedAt: number | undefined, now: number): string | undefined {
  if (!(askedAt > 0)) return undefined;
  const ago = (at: number): string => relative(Math.min(at, now), now).replace(/^now$/, 'just now');
  const asked = `A pass was asked for ${ago(askedAt)}`;
  if (passedAt === undefined) return `${asked}, and none has run yet.`;
  return `${asked}, and has ${passedAt >= askedAt ? 'run' : 'not run yet'}. The last one ran ${ago(passedAt)}.`;
}

function objectAt(path: string): ObjectReference {
  const key = parseKey(path);
  if (!key || !isRowKind(key.kind)) throw refusal(404, 'That is not the key of a machine, set, deployment or class.');
  return { kind: key.kind, namespace: key.scope, name: key.name };
}
