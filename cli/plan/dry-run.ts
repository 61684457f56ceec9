/**
 * A plan is made by the real reconcilers, run against API servers that only pretend to be written to. They go on until
 * everything waits for time to pass or for a cloud.
 */
import { createReconciler } from '../../functions/dispatch.ts';
import { Clusters } from '../../functions/runtime/clusters.ts';
import { failed, gone } from '../../functions/runtime/outcome.ts';
import type { Connections, Services, Target } from '../../functions/runtime/services.ts';
import { saysWhyDeleted } from '../../inspect/fleet/history.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import type { NamespacedObject } from '../../kube/kinds/meta.ts';
import { machineResources } from '../../kube/kinds/resources.ts';
import { keyOf, parseKey, periodicKey } from '../../kube/rules/key.ts';
import type { Entry, Reconciler, Report } from '../../queue/ports.ts';
import { scheduleAfter } from '../../queue/schedule.ts';
import { servicesWithoutRedis } from '../services.ts';
import { DryRunApi } from './dry-run-api.ts';
import { type Plan, type Remark, type Step, stepFor } from './plan.ts';
import { silentCloud } from './silent-cloud.ts';
import { readStates } from './states.ts';
import { findWarnings } from './warnings.ts';

interface Needs extends Pick<Services, 'connections' | 'settings' | 'clock'> {
  /** The names that `--provider` gives a driver. */
  readonly providers: readonly string[];
}

/** Far more than any object needs before it has to wait. */
const mostPassesPerKey = 500;
const endless: Report = { outcome: failed('error', `It had not come to rest after ${mostPassesPerKey} passes.`, 0) };
const skipped: Report = { outcome: gone };

export class DryRun {
  readonly #needs: Needs;
  readonly #apis = new Map<KubeApi, DryRunApi>();
  readonly #connections: Connections;
  readonly #due = new Set<string>();
  readonly #entries = new Map<string, Entry>();
  readonly #reasons = new Map<string, string>();
  readonly #cloudSteps = new Map<string, Step>();

  constructor(needs: Needs) {
    // A plan is of one moment. A namespace that is only taken to be active would otherwise become so again and again.
    const now = needs.clock.now();
    this.#needs = { ...needs, clock: { now: () => now } };
    const { control, defaultTarget, connect } = needs.connections;
    const pretend = ({ api, ...target }: Target): Target => ({ ...target, api: this.#pretend(api) });
    this.#connections = {
      control: this.#pretend(control),
      defaultTarget: typeof defaultTarget === 'object' ? pretend(defaultTarget) : defaultTarget,
      connect: (kubeconfig, namespace) => pretend(connect(kubeconfig, namespace)),
    };
  }

  async run(): Promise<Plan> {
    const clusters = new Clusters({ ...this.#needs, connections: this.#connections });
    const examined: Record<string, number> = {};
    const namespaces = new Set<string>();
    for (const resource of machineResources) {
      const objects = (await clusters.listServed(resource)) as NamespacedObject[];
      examined[resource.kind] = objects.length;
      for (const { metadata } of objects) namespaces.add(metadata.namespace);
    }

    const states = await readStates(this.#needs, [...namespaces]);
    for (const namespace of namespaces) this.#due.add(periodicKey('Poll', namespace));
    const warnings = await findWarnings(clusters, this.#needs.providers);
    await this.#work(createReconciler(this.#services()));
    const [waits, errors] = [this.#remarks('waiting'), this.#remarks('failed')];
    return { examined, steps: this.#steps(), waits, warnings, ...states, errors };
  }

  async #work(reconcile: Reconciler): Promise<void> {
    const { clock, settings } = this.#needs;
    const passes = new Map<string, number>();
    // A key that is added while this iterates is visited too.
    for (const key of this.#due) {
      const count = (passes.get(key) ?? 0) + 1;
      passes.set(key, count);
      const previous = this.#entries.get(key);
      const run = { key, previous, deadline: Number.POSITIVE_INFINITY, confirm: async () => {} };
      const startedAt = clock.now();
      const report = count > mostPassesPerKey ? endless : this.#isLeftOut(key) ? skipped : await reconcile(run);
      // Passes run one at a time, so whatever woke the key meanwhile was the echo of its own writes.
      this.#due.delete(key);

      const timing = { startedAt, now: clock.now(), resyncMs: settings.minResyncPeriod, jitter: 0 };
      const { entry } = scheduleAfter(report, previous, timing);
      if (entry) this.#entries.set(key, entry);
      else this.#entries.delete(key);
      const isDue = entry?.state === 'waiting' && entry.dueAt <= clock.now();
      if (isDue || entry?.reason === 'conflict') this.#due.add(key);
    }
  }

  /** Consent is assumed, so there is none to record. That a new machine gets a VM goes without saying. */
  #isLeftOut(key: string): boolean {
    if (parseKey(key)?.kind === 'Consent') return true;
    const written = this.#pretend(this.#needs.connections.control).written.get(key);
    return written?.after.kind === 'Machine' && !written.before;
  }

  #steps(): Step[] {
    const written = [...this.#apis.values()].flatMap((api) => [...api.written.values()]);
    const steps = written
      .filter(({ after }) => after.kind !== 'Event')
      .flatMap((each) => stepFor(each, this.#reasons.get(keyOf(each.after as NamespacedObject))) ?? []);
    const order = ({ action, kind, namespace, name }: Step): string =>
      [['delete', 'create', 'change'].indexOf(action), namespace ?? '~', kind, name].join(' ');
    return [...steps, ...this.#cloudSteps.values()].sort((a, b) => (order(a) < order(b) ? -1 : 1));
  }

  #remarks(state: 'waiting' | 'failed'): Remark[] {
    return [...this.#entries].flatMap(([text, entry]) => {
      const key = parseKey(text);
      // A periodic job always waits for its next turn.
      if (!key || entry.state !== state || (key.name === '-' && state === 'waiting')) return [];
      const namespace = key.kind === 'Node' ? undefined : key.scope;
      return [{ kind: key.kind, namespace, name: key.name, message: entry.message ?? '' }];
    });
  }

  #pretend(api: KubeApi): DryRunApi {
    const pretended = this.#apis.get(api) ?? new DryRunApi(api, this.#needs.clock);
    this.#apis.set(api, pretended);
    return pretended;
  }

  #services(): Services {
    const { settings, clock } = this.#needs;
    const cloud = silentCloud((step) => this.#cloudSteps.set(`${step.action}/${step.namespace}/${step.name}`, step));
    return {
      ...servicesWithoutRedis(),
      assumeConsent: true,
      settings: { ...settings, takeOverDelay: Number.NEGATIVE_INFINITY },
      clock,
      connections: this.#connections,
      drivers: async () => cloud,
      waker: {
        wake: async (wakeUps) => {
          for (const { key } of wakeUps) this.#due.add(key);
        },
      },
      history: {
        add: async (key, item) => void (saysWhyDeleted(item) && this.#reasons.set(key, item.text)),
        read: async () => [],
      },
      entries: { getMany: async (keys) => keys.map((key) => this.#entries.get(key)), scan: async function* () {} },
    };
  }
}
