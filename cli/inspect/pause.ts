/** `queue pause` and `queue resume`. A pause is an annotation on the Namespace, so it outlives Redis. */
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { resumeCommand } from '../../inspect/fleet/notices.ts';
import { counted, printable } from '../../inspect/fleet/wording.ts';
import { readServing } from '../../inspect/snapshot.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import { modify } from '../../kube/client/modify.ts';
import { second } from '../../kube/kinds/duration.ts';
import { Namespaces } from '../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { recordConsent } from '../../kube/rules/consent-record.ts';
import { periodicKey } from '../../kube/rules/key.ts';
import { annotationOf, setAnnotation } from '../../kube/rules/metadata.ts';
import { carriedOverPause, isPoolWidePause, pauseValue } from '../../kube/rules/pause.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { scopeOf } from '../../queue/redis/keys.ts';
import { type KubectlValues, openControlCluster } from '../kubectl-flags.ts';
import { readConsents, settingsFromEnvironment } from './consents.ts';
import type { QueueValues } from './queue.ts';
import { RedisLink } from './redis-link.ts';
import { report } from './terminal.ts';

interface PauseValues extends QueueValues, KubectlValues {
  readonly reason?: string;
}

/** One namespace's annotation, before and after. */
interface Change {
  readonly scope: string;
  readonly before?: string | undefined;
  readonly reason?: string | undefined;
  readonly exists?: boolean;
  readonly error?: string;
}

/** A worker may go by a namespace's state for two seconds after reading it. */
const takesEffectMs = 2.2 * second;

const nameOf = (scope: string | undefined): string => (scope ? `namespace ${scope}` : 'the whole pool');

export async function pause(values: PauseValues): Promise<void> {
  const { namespace, reason } = values;
  const link = new RedisLink(values);
  try {
    // A stop switch must work while Redis is down.
    const backend = await link.backend().catch(() => undefined);
    const value = pauseValue(!namespace, reason || undefined);
    // A namespace's own pause is kept, so that it outlasts the pool's.
    const changes = await annotate(
      values,
      backend,
      (old) => (namespace ? value : (old ?? value)),
      !values.allNamespaces,
    );
    const paused = changes.filter(({ exists }) => exists);
    failOnErrors('pause', changes, paused.length);
    if (paused.length === 0)
      throw new Error(namespace ? `there is no namespace ${namespace}` : 'no served namespace exists');

    await sleep(takesEffectMs);
    const holders = (await backend?.locks.holders().catch(() => undefined)) ?? [];
    const underWay = holders.filter(
      ({ key }) => !key.endsWith('/-') && paused.some(({ scope }) => scope === scopeOf(key)),
    );
    const extent = namespace
      ? ''
      : ` (${counted(paused.length, 'namespace')}; one that is created later is not paused)`;
    report({ pauses: paused.map(({ scope, reason }) => ({ scope, reason })), underWay }, values.output, [
      `Paused ${nameOf(namespace)}${extent}. To go on: ${resumeCommand(namespace)}`,
      underWay.length > 0 && `Calls already under way will finish (${underWay.length}): millwright queue locks`,
    ]);
  } finally {
    await link.close();
  }
}

export async function resume(values: PauseValues): Promise<void> {
  const { namespace, allNamespaces } = values;
  const link = new RedisLink(values);
  try {
    const backend = values.redisUrl ? await link.backend() : undefined;
    const inRedis = (await backend?.pool.pauses()) ?? [];
    const cleared = inRedis.filter(({ scope }) => allNamespaces || scope === namespace);
    await Promise.all(cleared.map(({ scope }) => backend?.pool.resume(scope)));
    // A worker that has just seen such a pause may still be copying it to the Namespace.
    if (cleared.length > 0) await sleep(takesEffectMs);

    const wasInRedis = (scope?: string): boolean => inRedis.some((each) => each.scope === scope);
    const isOfPool = (old: string, scope: string): boolean =>
      isPoolWidePause(old) || (old === carriedOverPause && wasInRedis(undefined) && !wasInRedis(scope));
    const kept = (old: string | undefined, scope: string): string | undefined =>
      old === undefined || namespace || allNamespaces || isOfPool(old, scope) ? undefined : old;
    const changes = await annotate(values, backend, kept, false);
    const lifted = changes.filter(({ before, reason }) => before !== undefined && reason === undefined);
    failOnErrors('resume', changes, lifted.length);
    if (namespace && !changes[0]?.exists && cleared.length === 0) throw new Error(`there is no namespace ${namespace}`);

    const scopes = lifted.map(({ scope, before = '' }) => (!namespace && isOfPool(before, scope) ? undefined : scope));
    const resumed = [...new Set([...cleared.map(({ scope }) => scope), ...scopes])];
    const pauses = [
      ...inRedis.filter((each) => !cleared.includes(each)),
      ...changes.flatMap(({ scope, reason }) => (reason === undefined || wasInRedis(scope) ? [] : { scope, reason })),
    ];
    report({ pauses }, values.output, [
      resumed.length === 0 && `There was no pause of ${nameOf(namespace)}.`,
      ...resumed.map((scope) => `Resumed ${nameOf(scope)}.`),
      ...pauses.map(({ scope }) => `Still paused: ${nameOf(scope)}. To go on: ${resumeCommand(scope)}`),
    ]);
    if (!backend) console.error('warning: without --redis-url, a pause that version 0.1.0 left in Redis stays.');
  } finally {
    await link.close();
  }
}

/** Sets or removes the annotation of each namespace in question, and lets the workers know. */
async function annotate(
  values: PauseValues,
  backend: Backend | undefined,
  decide: (old: string | undefined, scope: string) => string | undefined,
  mustKnowPool: boolean,
): Promise<Change[]> {
  const { api } = await openControlCluster(values);
  const change = async (scope: string): Promise<Change> => {
    const stored = await api.get(Namespaces, { name: scope });
    const written =
      stored &&
      (await modify(api, Namespaces, stored, (draft) => {
        const value = decide(annotationOf(draft, OwnAnnotation.paused), scope);
        setAnnotation(draft, OwnAnnotation.paused, value);
        // Timeouts must count anew after the pause, even if no worker is there to see it.
        if (value !== undefined) recordConsent(draft, 'paused', Date.now());
      }));
    const [before, reason] = [stored, written].map((each) => each && annotationOf(each, OwnAnnotation.paused));
    return { scope, before, reason, exists: !!written };
  };
  try {
    const names = values.namespace ? [values.namespace] : await servedNamespaces(api, backend, mustKnowPool);
    const attempt = (scope: string): Promise<Change> =>
      change(scope).catch(({ message }: Error) => ({ scope, error: message }));
    const changes = await pMap(names, attempt, { concurrency: 8 });
    // Without this wake-up, an event or the next poll brings the news.
    await backend?.jobs.wake(names.map((name) => ({ key: periodicKey('Consent', name) }))).catch(() => undefined);
    return changes;
  } finally {
    await api.close();
  }
}

/** As the workers last noted in Redis, else as their variables say. Failing both, every namespace, if that will do. */
async function servedNamespaces(api: KubeApi, backend: Backend | undefined, mustKnow: boolean): Promise<string[]> {
  const noted = backend && (await readServing(backend.notes).catch(() => undefined));
  const variables = settingsFromEnvironment();
  if (!noted && !variables.namesNamespaces && mustKnow) {
    throw new Error(
      'nothing is paused: cannot tell which namespaces the pool serves.\n' +
        "Give the pool's --redis-url or MILLWRIGHT_NAMESPACE, one namespace with -n, or -A for every namespace.",
    );
  }
  const settings = noted ?? variables;
  return [...(settings.namespaces ?? (await readConsents(api, settings)).keys())];
}

function failOnErrors(verb: string, changes: readonly Change[], done: number): void {
  const errors = changes.flatMap(({ scope, error }) => (error ? `  ${scope}: ${printable(error)}` : []));
  if (errors.length === 0) return;
  const others = done > 0 ? ` (${counted(done, 'other')} did ${verb})` : '';
  const advice = 'This needs the right to update the Namespace. Name another kubeconfig with --kubeconfig.';
  throw new Error([`could not ${verb} ${counted(errors.length, 'namespace')}${others}:`, ...errors, advice].join('\n'));
}
