import type { KubeApi } from '../../kube/client/api.ts';
import { KubeError } from '../../kube/client/errors.ts';
import type { Consent } from '../../kube/rules/consent.ts';
import { type Key, keyOf, secretTargetId } from '../../kube/rules/key.ts';
import { type Change, followerNote, type Route, route, routeNode } from '../../kube/rules/routing.ts';
import type { Log, Report, Run } from '../../queue/ports.ts';
import type { Clusters, Targeting } from './clusters.ts';
import type { Gate } from './consent-gate.ts';
import { Cooldown } from './cooldown.ts';
import { createEventRecorder } from './event-recorder.ts';
import { followNode } from './node-followers.ts';
import { knownOwnerOf, machinesOfTarget, ownersOf } from './node-owners.ts';
import { Observations } from './observations.ts';
import { ObservedApi, ObservedTarget, type Observer } from './observed-api.ts';
import type { Act, Pass } from './pass.ts';
import type { Services, Target } from './services.ts';
import { tick } from './shared-read.ts';

export interface OpenPass {
  readonly pass: Pass;
  /** What the pass has seen and cost so far. */
  account(): Omit<Report, 'outcome'>;
}

/** Where a pass works, and by whose leave. */
export interface PassSetting {
  readonly key: Key;
  readonly targeting: Targeting;
  readonly gate: Gate;
  readonly consent?: Consent | undefined;
}

export function openPass(services: Services, clusters: Clusters, run: Run, setting: PassSetting): OpenPass {
  const { key, targeting, gate, consent } = setting;
  const { settings, clock, random, drivers, notes, meter, waker, history } = services;
  const target = targetIn(targeting, key.scope);
  const targetId = target?.id ?? 'none';
  const observations = new Observations(key);
  const log = withKey(services.log, run.key);
  const cooldown = new Cooldown(key);
  let followed: string | undefined;
  let lastRead = tick();

  /** The lock comes last, since reading consent takes time. */
  async function confirm(act: Act = 'read'): Promise<void> {
    if (act !== 'read') await gate(act === 'delete' ? lastRead : undefined);
    await run.confirm();
  }

  async function routesOf(change: Change): Promise<Route[]> {
    const { kind, metadata } = change.object;
    if (kind !== 'Node') return route(change);
    // A deployment wakes a Node's machine itself, when there is need.
    if (key.kind === 'Machine' || key.kind === 'MachineDeployment') return [];
    return routeNode(change, targetId, await notes.get(followerNote(targetId, metadata.name)));
  }

  const observer: Observer = {
    observations,
    cooldown,
    clock,
    afterRead() {
      lastRead = tick();
    },
    async beforeWrite(act, resource, ref) {
      await confirm(act);
      clusters.reads.forget(resource, ref);
    },
    async changed(change) {
      const wakeUps = (await routesOf(change)).filter((each) => each.key !== run.key);
      if (wakeUps.length > 0) await waker.wake(wakeUps);
    },
  };
  const control = new ObservedApi(services.connections.control, observer);

  const pass: Pass = {
    key,
    cluster: {
      control,
      target: target && new ObservedTarget(target, observer),
      activeSince: consent?.since ?? clock.now(),
      hasExtension: consent?.hasExtension ?? false,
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
    confirm,
    afterRead: observer.afterRead,
    wake: (other, afterMs) => waker.wake([{ key: other, afterMs }]),
    remember(object, text, type) {
      log.info({ object: keyOf(object), text }, 'history');
      return history.add(keyOf(object), { at: clock.now(), text, type });
    },
    async reuse(resource, ref) {
      const object = await clusters.reads.found(resource, ref);
      observations.read(resource.kind, ref, object);
      return object;
    },
    async followNode(name) {
      if (name === followed || !target) return;
      await followNode(services, target, name, run.key);
      followed = name;
    },
    listServed: (resource, query, onError) => clusters.listServed(resource, query, onError).finally(observer.afterRead),
    machinesOfTarget: (query) => machinesOfTarget(clusters, targeting, query).finally(observer.afterRead),
    knownOwnerOf: (name) => knownOwnerOf(services, clusters, targeting, name).finally(observer.afterRead),
    ownersOf: (name) => ownersOf(clusters, targeting, name).finally(observer.afterRead),
  };

  const account = (): Omit<Report, 'outcome'> => ({
    digest: observations.digest(),
    seen: observations.versions(),
    cooldownMs: cooldown.ms,
    coalescing: cooldown.coalescing,
  });
  return { pass, account };
}

/** Without a usable target, whatever needs none goes on, so that a namespace can still be emptied and deleted. */
function targetIn(targeting: Targeting, namespace: string): Target | undefined {
  if (targeting.kind !== 'unusable') return targeting.kind === 'target' ? targeting.target : undefined;
  const refuse = (): Promise<never> =>
    Promise.reject(new KubeError({ status: 0, reason: targeting.reason, message: targeting.message }));
  const scan = (): AsyncIterable<never> => ({ [Symbol.asyncIterator]: () => ({ next: refuse }) });
  const api: KubeApi = {
    get: refuse,
    list: refuse,
    scan,
    create: refuse,
    update: refuse,
    updateStatus: refuse,
    delete: refuse,
    evict: refuse,
  };
  return { id: targeting.secret ? secretTargetId(namespace) : 'none', server: 'unknown', api };
}

function withKey(log: Log, key: string): Log {
  const at =
    (level: keyof Log) =>
    (fields: object, message: string): void =>
      log[level]({ key, ...fields }, message);
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
