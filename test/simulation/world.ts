/**
 * The real reconcilers in a world that exists only in memory: API servers, Redis, workers, a cloud, kubelets and a
 * clock. It is deterministic, and an hour in it takes milliseconds.
 *
 *   const world = createWorld({ settings: { machineHealthTimeout: minute } });
 *   world.add(aSecret(), aMachineClass(), aMachineDeployment('web', { spec: { replicas: 3 } }));
 *   await world.run({ minutes: 1 });
 *   world.setCondition(world.machines()[0].metadata.name, 'Ready', 'False');
 *   world.fail({ verb: 'delete', kind: 'Machine' }, { status: 500 });
 *   await world.until(() => world.cloud.vms.length === 4);
 *   console.log(world.trace());
 */

import { setImmediate as turn } from 'node:timers/promises';
import { createReconciler } from '../../functions/dispatch.ts';
import type { Services } from '../../functions/runtime/services.ts';
import { defaultSettings, type Settings } from '../../functions/runtime/settings.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import type { Event, Node } from '../../kube/kinds/core.ts';
import { hour, minute, second } from '../../kube/kinds/duration.ts';
import { Extensions } from '../../kube/kinds/gardener.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { KubeObject } from '../../kube/kinds/meta.ts';
import * as resources from '../../kube/kinds/resources.ts';
import { Events, Machines, Nodes, type Resource, Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { nodeFingerprint } from '../../kube/rules/digest.ts';
import { pollKey, secretTargetId } from '../../kube/rules/key.ts';
import { followerNote, route, routeNode } from '../../kube/rules/routing.ts';
import type { Alarm, Entry, Outcome } from '../../queue/ports.ts';
import { merged, secretData } from '../support/builders.ts';
import { ApiServer, type Change } from './world/api-server.ts';
import { Cloud } from './world/cloud.ts';
import { Dice } from './world/dice.ts';
import { Kubelets } from './world/kubelet.ts';
import { deleteNamespace, keepNamespaces } from './world/namespaces.ts';
import { type PassRecord, Pool } from './world/pool.ts';
import { apiPort } from './world/ports.ts';
import type { Process } from './world/process.ts';
import { Queue } from './world/queue.ts';
import { Redis } from './world/redis.ts';
import { type Surroundings, servicesFor } from './world/services.ts';
import { withSkew } from './world/skew.ts';
import { isCustom } from './world/storage-rules.ts';
import { Timeline } from './world/timeline.ts';
import { borrowTimers } from './world/timers.ts';
import { formatLine, type Line } from './world/trace.ts';
import { type Failure, type Match, type Moment, matches, type Request, type Trap, Wire } from './world/wire.ts';

export interface WorldOptions {
  readonly settings?: Partial<Settings>;
  readonly seed?: number;
  /** How many passes run at once. With 0, nothing runs but what `pass` asks for. */
  readonly workers?: number;
  /** The default target: the control cluster, a server of its own, explicitly none, or not given at all. */
  readonly target?: 'control' | 'separate' | 'none' | 'missing';
  /** With false, only the poll notices changes. */
  readonly events?: boolean;
  /** Stands between the reconcilers and what they are handed. */
  readonly tamper?: (services: Services, worker: Process) => Services;
}

export interface Span {
  readonly hours?: number;
  readonly minutes?: number;
  readonly seconds?: number;
  readonly ms?: number;
}

/** A name in the namespace `default`, `namespace/name`, or the object itself. */
type Named = string | KubeObject;

export const epoch = Date.parse('2026-01-01T00:00:00Z');

const allResources = [...Object.values(resources), Extensions].filter((each): each is Resource =>
  Object.hasOwn(Object(each), 'plural'),
);
const controlKinds = ['Namespace', 'Deployment', 'Secret', 'Lease', 'Event'];
const lengthOf = ({ hours = 0, minutes = 0, seconds = 0, ms = 0 }: Span): number =>
  hours * hour + minutes * minute + seconds * second + ms;

/** A tick that is queued from a microtask runs only once there are no more microtasks. */
const allStandStill = (): Promise<void> => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

export function createWorld(options: WorldOptions = {}): World {
  return new World(options);
}

export class World implements Surroundings {
  readonly settings: Settings;
  readonly clock = new Timeline(epoch);
  readonly random: Dice;
  readonly servers = new Map<string, ApiServer>();
  /** The servers answer at once, and what a test asks of them is neither logged nor failed. */
  readonly control: ApiServer;
  readonly target: ApiServer;
  readonly defaultTarget: ApiServer | 'none' | undefined;
  /** `control` as a `KubeApi`, for code that needs one. */
  readonly api: KubeApi;
  readonly kubelets = new Kubelets(this.clock, (namespace) => this.targetOf(namespace));
  readonly cloud = new Cloud(this.clock, this.kubelets);
  readonly clouds = new Map([['virtual', this.cloud]]);
  readonly redis = new Redis(this.clock);
  readonly queue = new Queue(this.redis, this.clock, () => this.pool.nudge());
  readonly pool: Pool;
  readonly wire = new Wire(this.clock);
  readonly logs: Surroundings['logs'] = [];
  readonly measurements: Surroundings['measurements'] = [];
  /** After which delays a change is announced: `[0]` is a working watch, and `[]` drops the event. */
  deliveries: (change: Change) => readonly number[];
  /** How far the clock of the next worker to start is ahead. */
  clockSkew = (): number => 0;
  readonly #lines: Line[] = [];

  constructor({
    settings,
    seed = 0,
    workers = 8,
    target = 'control',
    events = true,
    tamper = (services) => services,
  }: WorldOptions) {
    this.settings = { ...defaultSettings, ...settings };
    this.random = new Dice(seed);
    this.deliveries = () => (events ? [0] : []);
    this.control = this.addServer('control');
    keepNamespaces(this.control);
    this.target = target === 'control' ? this.control : this.addServer('target');
    this.defaultTarget = { control: this.target, separate: this.target, none: 'none' as const, missing: undefined }[
      target
    ];
    this.api = apiPort(this.control, async (_call, effect) => effect());
    this.pool = new Pool(workers, {
      ...{ timeline: this.clock, redis: this.redis, queue: this.queue, dice: this.random.fork() },
      resyncMs: this.settings.minResyncPeriod,
      reconcilerFor: (worker) => {
        const send = withSkew(worker, this.clockSkew(), this.clock, (call, effect) =>
          this.wire.send(worker, call, effect),
        );
        return createReconciler(tamper({ ...servicesFor(this, send), clock: worker.clock }, worker));
      },
    });
    this.#schedulePolls();
  }

  now(): number {
    return this.clock.now();
  }

  // Setting the scene

  /** Stores objects as they are, status and timestamps included, each on the server where its kind lives. */
  add<T extends KubeObject>(...objects: (T | T[])[]): T[] {
    return (objects.flat() as T[]).map((object) => {
      const resource = allResources.find(({ kind }) => kind === object.kind) as Resource<T>;
      const isThere = resource.kind === 'Namespace' && this.get(resource, object);
      return isThere ? this.edit(resource, object, object) : this.#home(resource).put(resource, object);
    });
  }

  get<T extends KubeObject>(resource: Resource<T>, named: Named): T | undefined {
    return this.#home(resource).get(resource, refTo(named));
  }

  list<T extends KubeObject>(resource: Resource<T>, namespace?: string): T[] {
    return this.#home(resource).list(resource, { namespace });
  }

  machines(namespace?: string): Machine[] {
    return this.list(Machines, namespace);
  }

  nodes(): Node[] {
    return this.list(Nodes);
  }

  /** Merges overrides in as the builders do, or runs a function on a copy. Any part may change, the status too. */
  edit<T extends KubeObject>(resource: Resource<T>, named: Named, change: object | ((draft: T) => void)): T {
    const apply = (draft: T): void => void Object.assign(draft, merged(draft, change));
    const edited = this.#home(resource).edit(resource, refTo(named), typeof change === 'object' ? apply : change);
    if (!edited) throw new Error(`there is no ${resource.kind} ${refTo(named).name} to edit`);
    return edited;
  }

  delete(resource: Resource, named: Named): void {
    const object = this.get(resource, named);
    if (!object) throw new Error(`there is no ${resource.kind} ${refTo(named).name} to delete`);
    this.#home(resource).delete(resource, object);
  }

  /** As Kubernetes does: everything in it is deleted, nothing new is let in, and it goes when it is empty. */
  deleteNamespace(name = 'default'): void {
    deleteNamespace(this.control, name);
  }

  setCondition(nodeName: string, type: string, status: string, namespace = 'default'): void {
    this.kubelets.report(namespace, nodeName, type, status);
  }

  addServer(id: string): ApiServer {
    const server = new ApiServer(id, this.clock);
    this.servers.set(id, server);
    this.kubelets.serve(server);
    server.watch((change) => this.#announce(server, change));
    return server;
  }

  /** Gives a namespace a target of its own, through the Secret for that. */
  addTarget(namespace: string, server = this.addServer(`target-of-${namespace}`)): ApiServer {
    const data = secretData({ [targetSecret.key]: server.id });
    const metadata = { namespace, name: targetSecret.name };
    const edited = this.control.edit(Secrets, metadata, (secret) => Object.assign(secret, { data }));
    if (!edited) this.control.put(Secrets, { metadata, data });
    return server;
  }

  targetOf(namespace: string): ApiServer | undefined {
    const kubeconfig = this.control.peek(Secrets, { namespace, name: targetSecret.name })?.data?.[targetSecret.key];
    if (kubeconfig) return this.servers.get(atob(kubeconfig));
    return this.defaultTarget === 'none' ? undefined : this.defaultTarget;
  }

  // Letting time pass

  /** Gives the requests that were made meanwhile, and those of them that wrote to an API server or the cloud. */
  async run(span: Span): Promise<{ requests: Request[]; writes: Request[] }> {
    const earlier = this.requests.length;
    await this.#advance(this.now() + lengthOf(span), () => false);
    const requests = this.requests.slice(earlier);
    return { requests, writes: requests.filter(({ isWrite, system }) => isWrite && system !== 'redis') };
  }

  /** Stops at the very effect that makes the condition true, and gives its value. Throws if none does in time. */
  async until<T>(condition: () => T, within: Span = { hours: 3 }): Promise<T> {
    if (await this.#advance(this.now() + lengthOf(within), condition)) return condition();
    throw new Error(`waited in vain for ${condition}\n${this.trace(40)}`);
  }

  /** Runs one pass over a key now. With `workers: 0`, no other pass runs meanwhile. */
  async pass(key: string): Promise<Outcome | undefined> {
    let record: PassRecord | undefined;
    const begin = (): void => {
      if (this.redis.data.active.has(key)) this.clock.after(10, begin);
      else record = this.pool.start(key);
    };
    this.clock.after(0, begin);
    await this.until(() => record?.outcome ?? record?.worker.isDead);
    return record?.outcome;
  }

  wake(key: string): void {
    this.queue.wake({ key });
  }

  // Making trouble. Each trap springs once, unless it is told otherwise.

  fail(match: Match, failure?: Failure): Trap {
    return this.wire.fail(match, failure);
  }

  /** For an edit that races a pass: it lands just before the matching request takes effect. */
  before(match: Match, act: (request: Request) => void, times?: number): Trap {
    return this.wire.trap('before', match, act, times);
  }

  after(match: Match, act: (request: Request) => void, times?: number): Trap {
    return this.wire.trap('after', match, act, times);
  }

  crash(match: Match, when: Moment = 'after'): Trap {
    return this.wire.trap(when, match, ({ worker }) => worker.kill());
  }

  freeze(match: Match, span: Span, when: Moment = 'after'): Trap {
    return this.wire.trap(when, match, ({ worker }) => worker.freeze(lengthOf(span)));
  }

  /** Until the function that it gives is called. */
  dropEvents(): () => void {
    const { deliveries } = this;
    this.deliveries = () => [];
    return () => {
      this.deliveries = deliveries;
    };
  }

  /** Running passes lose their locks. A few seconds later a worker finds Redis empty, and polls. */
  flushRedis(): void {
    this.note('Redis is emptied');
    this.redis.flush();
    this.clock.after(2 * second, () => this.wake(pollKey));
  }

  // Looking back

  /** Every request of every pass, oldest first. */
  get requests(): Request[] {
    return this.wire.requests;
  }

  sent(match: Match): Request[] {
    return this.requests.filter((request) => matches(match, request));
  }

  entry(key: string): Entry | undefined {
    return this.redis.data.entries.get(key);
  }

  /** The key's next timer and its alarm, as far as it has them. */
  timers(key: string): Alarm[] {
    return [this.redis.data.timers.get(key) ?? [], this.redis.data.alarms.get(key) ?? []].flat();
  }

  history(key: string): string[] {
    return (this.redis.data.history.get(key) ?? []).map(({ text }) => text);
  }

  /** Kubernetes Events, oldest first. */
  events(reason?: string): Event[] {
    return this.control.view(Events).filter((event) => (reason ?? event.reason) === event.reason);
  }

  /** Adds a line to the trace. */
  note(what: Line['what'], request = this.wire.current): void {
    this.#lines.push({ at: this.now(), who: request ? `${request.worker.name} ${request.key}` : '', what });
  }

  /** Who changed what, and when. */
  trace(lastLines = Number.POSITIVE_INFINITY): string {
    const lines = this.#lines.slice(-lastLines);
    return lines.map((line) => formatLine(line, epoch)).join('\n');
  }

  async #advance(limit: number, isDone: () => unknown): Promise<boolean> {
    this.pool.nudge();
    for (;;) {
      await turn();
      const giveBack = borrowTimers(this.clock);
      const result = await this.#stepUntil(limit, isDone).finally(giveBack);
      if (result !== 'waiting-outside') return result === 'done';
    }
  }

  async #stepUntil(limit: number, isDone: () => unknown): Promise<'done' | 'time-up' | 'waiting-outside'> {
    do {
      await allStandStill();
      if (this.pool.escaped) throw this.pool.escaped;
      if (this.pool.isWaitingOutside) return 'waiting-outside';
      if (isDone()) return 'done';
    } while (this.clock.step(limit));
    return 'time-up';
  }

  #announce(server: ApiServer, change: Change): void {
    this.note(change);
    const event = { object: change.object, gone: !change.after };
    const { kind, metadata } = change.object;
    if (kind !== 'Node' && route(event).length === 0) return;
    // The relay and admission drop a change that leaves a Node's fingerprint as it was.
    const { before, after } = change;
    if (kind === 'Node' && before && after && nodeFingerprint(before) === nodeFingerprint(after)) return;
    const deliver = (): void => {
      const toNode = (id: string) => routeNode(event, id, this.redis.note(followerNote(id, metadata.name)));
      for (const wakeUp of kind === 'Node' ? this.#targetIdsOf(server).flatMap(toNode) : route(event)) {
        this.queue.wake(wakeUp);
      }
    };
    for (const delay of this.deliveries(change)) this.clock.after(delay, deliver);
  }

  /** The relay watches a server once for each set of credentials that reaches it. */
  #targetIdsOf(server: ApiServer): string[] {
    const namespaces = this.control
      .view(Secrets)
      .filter(({ metadata }) => metadata.name === targetSecret.name && this.targetOf(metadata.namespace) === server)
      .map(({ metadata }) => secretTargetId(metadata.namespace));
    return server === this.defaultTarget ? [server.id, ...namespaces] : namespaces;
  }

  /** The poll sets its own timer; the schedule only starts it when that is missing. */
  #schedulePolls(): void {
    if (this.timers(pollKey).length === 0) this.wake(pollKey);
    this.clock.after(this.settings.pollPeriod, () => this.#schedulePolls());
  }

  #home(resource: Resource): ApiServer {
    return isCustom(resource) || controlKinds.includes(resource.kind) ? this.control : this.target;
  }
}

function refTo(named: Named): { namespace?: string; name: string } {
  if (typeof named !== 'string') return named.metadata;
  const [name = '', namespace = 'default'] = named.split('/').reverse();
  return { namespace, name };
}
