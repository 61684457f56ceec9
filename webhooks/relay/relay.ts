/** The only part that holds watches. Replicas share them out; two that overlap for a moment only repeat some events. */
import { hash } from 'node:crypto';
import { watch } from '../../kube/client/watch.ts';
import type { Secret } from '../../kube/kinds/core.ts';
import { Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { Membership } from '../../queue/redis/membership.ts';
import { type ControlCluster, type WatchedTarget, watchNodes, watchObjects } from './watches.ts';

export interface RelayOptions extends ControlCluster {
  readonly namespaces: readonly string[] | undefined;
  readonly defaultTarget: WatchedTarget | undefined;
  readonly membership: Membership;
  connect(kubeconfig: Buffer, namespace: string): WatchedTarget;
}

type Task = (signal: AbortSignal) => void;

export class Relay {
  readonly #options: RelayOptions;
  readonly #stopping = new AbortController();
  readonly #running = new Map<string, AbortController>();
  /** By namespace. New credentials make a new task. */
  readonly #ownTargets = new Map<string, { task: string; target: WatchedTarget }>();
  #renewal: NodeJS.Timeout | undefined;

  constructor(options: RelayOptions) {
    this.#options = options;
  }

  async start(): Promise<void> {
    for (const namespace of this.#options.namespaces ?? [undefined]) this.#followTargetSecrets(namespace);
    const renew = (): Promise<void> => this.#options.membership.renew().then(() => this.#rebalance());
    await renew();
    this.#renewal = setInterval(renew, Membership.renewEveryMs);
  }

  async stop(): Promise<void> {
    clearInterval(this.#renewal);
    this.#stopping.abort();
    this.#rebalance();
    await this.#options.membership.leave();
  }

  #tasks(): Map<string, Task> {
    const { namespaces, defaultTarget } = this.#options;
    const tasks = new Map<string, Task>();
    for (const namespace of namespaces ?? [undefined]) {
      tasks.set(`objects/${namespace ?? '*'}`, (signal) => watchObjects(this.#options, namespace, signal));
    }
    if (defaultTarget)
      tasks.set(`nodes/${defaultTarget.id}`, (signal) => watchNodes(defaultTarget, this.#options, signal));
    for (const { task, target } of this.#ownTargets.values()) {
      tasks.set(task, (signal) => watchNodes(target, this.#options, signal));
    }
    return tasks;
  }

  #rebalance(): void {
    const { membership, log } = this.#options;
    const mine = new Map(
      [...this.#tasks()].filter(([name]) => !this.#stopping.signal.aborted && membership.owns(name)),
    );
    for (const [name, running] of this.#running) {
      if (mine.has(name)) continue;
      running.abort();
      this.#running.delete(name);
      log.info({ watch: name }, 'stopped watching');
    }
    for (const [name, start] of mine) {
      if (this.#running.has(name)) continue;
      const running = new AbortController();
      this.#running.set(name, running);
      start(running.signal);
      log.info({ watch: name }, 'watching');
    }
  }

  #followTargetSecrets(namespace: string | undefined): void {
    const { control, sender, membership, log } = this.#options;
    const listed: Secret[] = [];
    void watch(
      control,
      Secrets,
      { namespace, fieldSelector: `metadata.name=${targetSecret.name}` },
      {
        listing: () => listed.splice(0),
        listed: (secret) => listed.push(secret),
        synced: () => {
          if (namespace === undefined) this.#ownTargets.clear();
          else this.#ownTargets.delete(namespace);
          for (const secret of listed.splice(0)) this.#learn(secret);
          this.#rebalance();
        },
        changed: (type, secret) => {
          this.#ownTargets.delete(secret.metadata.namespace);
          if (type !== 'DELETED') this.#learn(secret);
          if (membership.owns(`objects/${namespace ?? '*'}`)) sender.send(type, secret);
        },
        failed: ({ message }) => log.warn({ kind: 'Secret', namespace, cause: message }, 'a watch failed; retrying'),
      },
      this.#stopping.signal,
    );
  }

  #learn({ metadata: { namespace }, data }: Secret): void {
    const kubeconfig = Buffer.from(data?.[targetSecret.key] ?? '', 'base64');
    try {
      const target = this.#options.connect(kubeconfig, namespace);
      this.#ownTargets.set(namespace, { task: `nodes/${target.id}/${hash('sha256', kubeconfig).slice(0, 8)}`, target });
    } catch (error) {
      this.#options.log.warn({ namespace, cause: (error as Error).message }, 'not watching a refused target');
    }
  }
}
