import type { KubeApi } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import { hour } from '../../kube/kinds/duration.ts';
import { type Key, keyOf } from '../../kube/rules/key.ts';
import { type Change, followerNote, type Route, route, routeNode } from '../../kube/rules/routing.ts';
import type { Log, Report, Run } from '../../queue/ports.ts';
import type { Clusters, Targeting } from './clusters.ts';
import { Cooldown } from './cooldown.ts';
import { createEventRecorder } from './event-recorder.ts';
import { ownersOf } from './node-owners.ts';
import { Observations } from './observations.ts';
import { ObservedApi, type Observer } from './observed-api.ts';
import type { Pass } from './pass.ts';
import type { Services } from './services.ts';

export interface OpenPass {
  readonly pass: Pass;
  /** What the pass has seen and cost so far. */
  account(): Omit<Report, 'outcome'>;
}

export function openPass(services: Services, clusters: Clusters, run: Run, key: Key, targeting: Targeting): OpenPass {
  const { settings, clock, random, drivers, notes, meter, waker, history } = services;
  const targetId = targeting.kind === 'target' ? targeting.target.id : 'none';
  const observations = new Observations(key);
  const log = withKey(services.log, run.key);
  const cooldown = new Cooldown(key.kind);
  let followed: string | undefined;

  async function routesOf(change: Change): Promise<Route[]> {
    const { kind, metadata } = change.object;
    if (kind !== 'Node') return route(change);
    if (key.kind === 'Machine') return [];
    return routeNode(change, targetId, await notes.get(followerNote(targetId, metadata.name)));
  }

  const observer: Observer = {
    observations,
    cooldown,
    clock,
    async beforeWrite(resource, ref) {
      await run.confirm();
      clusters.reads.forget(resource, ref);
    },
    async changed(change) {
      const wakeUps = (await routesOf(change)).filter((each) => each.key !== run.key);
      if (wakeUps.length > 0) await waker.wake(wakeUps);
    },
  };
  const control = new ObservedApi(services.connections.control, observer);
  const target = targetApi(targeting);
  const isFromSecret = targeting.kind === 'target' && targeting.own;

  const pass: Pass = {
    key,
    cluster: {
      control,
      activeSince: 0,
      target: target && Object.assign(new ObservedApi(target, observer), { id: targetId, isFromSecret }),
    },
    settings,
    clock,
    random,
    log,
    drivers,
    notes,
    meter,
    events: createEventRecorder(control, { ...services, log }),
    previous: run.previous,
    deadline: run.deadline,
    confirm: () => run.confirm(),
    wake: (other, afterMs) => waker.wake([{ key: other, afterMs }]),
    remember(object, text) {
      log.info({ object: keyOf(object), text }, 'history');
      return history.add(keyOf(object), { at: clock.now(), text });
    },
    async reuse(resource, ref) {
      const object = await clusters.reads.found(resource, ref);
      observations.read(resource.kind, ref, object);
      return object;
    },
    async followNode(name) {
      if (name === followed) return;
      await notes.set(followerNote(targetId, name), run.key, 2 * settings.minResyncPeriod + hour);
      followed = name;
    },
    listServed: (resource, query) => clusters.listServed(resource, query),
    ownersOf: (name) => ownersOf(clusters, targeting, name),
  };

  const account = (): Omit<Report, 'outcome'> => ({
    digest: observations.digest(),
    seen: observations.versions(),
    cooldownMs: cooldown.ms,
  });
  return { pass, account };
}

/** Without a usable target, whatever needs none goes on, so that a namespace can still be emptied and deleted. */
function targetApi(targeting: Targeting): KubeApi | undefined {
  if (targeting.kind !== 'unusable') return targeting.kind === 'target' ? targeting.target.api : undefined;
  const refuse = (): Promise<never> =>
    Promise.reject(new KubeError({ status: 0, reason: targeting.reason, message: targeting.message }));
  const scan = (): AsyncIterable<never> => ({ [Symbol.asyncIterator]: () => ({ next: refuse }) });
  return {
    get: refuse,
    list: refuse,
    scan,
    create: refuse,
    update: refuse,
    updateStatus: refuse,
    delete: refuse,
    evict: refuse,
  };
}

function withKey(log: Log, key: string): Log {
  const at =
    (level: keyof Log) =>
    (fields: object, message: string): void =>
      log[level]({ key, ...fields }, message);
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
