/** Takes single pods off the Node as politely as their allowance of attempts permits. */
import { isConflict, type KubeError } from '../../../kube/client/errors.ts';
import type { Pod, PodDisruptionBudget } from '../../../kube/kinds/core.ts';
import { second } from '../../../kube/kinds/duration.ts';
import { PodDisruptionBudgets, Pods } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { isDeleting } from '../../../kube/rules/metadata.ts';
import { type Blocker, kindOf, kubeFailure, recheckAt } from './blockers.ts';
import { deleteOutright } from './forced.ts';
import type { Memory } from './memory.ts';
import { budgetOf, claimsOf, graceOf, isInUse, isUnsatisfiable, nameOf, stoppingSince } from './pods.ts';
import { evictionSpacing } from './policy.ts';
import type { Drain } from './request.ts';

/** Drains that began together drift apart by up to this much each round, and stop arriving in one burst. */
const spread = second;
const shortestPause = 2 * second;
const stopMargin = 30 * second;

export interface Setback extends Blocker {
  /** No clear answer came, so the pod may be on its way out after all. */
  readonly inDoubt?: boolean;
}

export class Evictor {
  readonly #drain: Drain;
  readonly #memory: Memory;
  readonly #budgets = new Map<string, Promise<PodDisruptionBudget[]>>();

  constructor(drain: Drain, memory: Memory) {
    this.#drain = drain;
    this.#memory = memory;
  }

  /** The last setback, until the pod is due for another try. */
  cooldown(pod: Pod): Blocker | undefined {
    const { setback } = this.#memory.recordOf(pod);
    return setback && !isDeleting(pod) && this.#drain.pass.clock.now() < setback.wakeAt ? setback : undefined;
  }

  /** Gives nothing when the pod is on its way out. */
  async remove(pod: Pod): Promise<Setback | undefined> {
    if (isDeleting(pod)) return undefined;
    const cooldown = this.cooldown(pod);
    if (cooldown) return cooldown;
    const setback = await this.#attempt(pod).catch((error) => this.#failure(pod, kubeFailure(error)));
    this.#memory.recordOf(pod).setback = setback;
    return setback;
  }

  /**
   * As `remove`, but a refused pod goes as soon as its budget shows room, which during a rollout is within seconds.
   * Such a try uses no attempt, so it brings no pod's forced deletion nearer.
   */
  async removePromptly(pod: Pod): Promise<Blocker | undefined> {
    const { pass, target } = this.#drain;
    const isEarly = this.cooldown(pod) !== undefined;
    const setback = await this.remove(pod);
    const record = this.#memory.recordOf(pod);
    if (setback?.kind !== 'blocked' || record.firstAttemptAt === undefined) return setback;
    const now = pass.clock.now();
    const pauseMs = Math.max(shortestPause, Math.round((now - record.firstAttemptAt) / 4));
    if (pauseMs >= evictionSpacing) return setback;

    // This look is an extra, so its failure is none of the drain's.
    const budgets = await this.#budgetsIn(pod.metadata.namespace).catch(kubeFailure);
    const budget = Array.isArray(budgets) ? budgetOf(pod, budgets) : undefined;
    if (budget && isEarly && this.#takeRoom(budget)) {
      const failure = await target.evict(pod).then(() => undefined, kubeFailure);
      if (!failure) {
        record.setback = undefined;
        return undefined;
      }
    }
    // Many drains can stand behind one budget that is stuck, and must not keep the workers busy.
    return budget && isInUse(budget, now) ? { ...setback, wakeAt: Math.min(setback.wakeAt, now + pauseMs) } : setback;
  }

  /** The wait for a pod that is on its way out. */
  stopping(pod: Pod): Blocker {
    const { pass, policy } = this.#drain;
    const now = pass.clock.now();
    const since = stoppingSince(pod) ?? now;
    const limit = since + Math.min(graceOf(pod), policy.timeout) + stopMargin;
    const wakeAt = recheckAt(since, now);
    if (now < limit) return { kind: 'waiting', text: `Waiting for pod ${nameOf(pod)} to stop`, wakeAt };
    const finalizers = pod.metadata.finalizers?.length ? ` (finalizers: ${pod.metadata.finalizers.join(', ')})` : '';
    const text = `Pod ${nameOf(pod)} should have been gone by ${formatTime(limit)}, but is still there${finalizers}`;
    return { kind: 'error', text, wakeAt };
  }

  async #attempt(pod: Pod): Promise<Setback | undefined> {
    const { pass, target, machine, policy } = this.#drain;
    const { attempts } = this.#memory.recordOf(pod);
    if (attempts >= policy.maxAttempts) {
      await deleteOutright(target, pod);
      const message = `Deleted pod ${nameOf(pod)} regardless of disruption budgets, after ${attempts} refused evictions.`;
      await pass.events.warn(machine, 'DrainDeletedPod', message);
      return undefined;
    }
    try {
      await target.evict(pod);
      return undefined;
    } catch (error) {
      return this.#judge(pod, kubeFailure(error));
    }
  }

  async #judge(pod: Pod, error: KubeError): Promise<Setback | undefined> {
    if (error.status === 429) return this.#refusal(pod, error);

    const { target } = this.#drain;
    if (error.status === 404 || isConflict(error)) {
      const current = await target.get(Pods, pod.metadata);
      if (current?.metadata.uid !== pod.metadata.uid) return undefined;
    }
    // A proxy or a webhook can answer this too. It says nothing of the budget, so it brings the pod's deletion no nearer.
    if (error.status === 404)
      return this.#setback('blocked', `Pod ${nameOf(pod)} exists, but its eviction was answered with "not found"`);
    if (claimsOf(pod).length > 0) this.#useAttempt(pod);
    return this.#failure(pod, error);
  }

  async #refusal(pod: Pod, error: KubeError): Promise<Setback> {
    const budget = budgetOf(pod, await this.#budgetsIn(pod.metadata.namespace));
    const refused = `Pod ${nameOf(pod)} cannot be evicted`;
    if (budget && isUnsatisfiable(budget)) {
      // Gardener looks for these words, and then blames the user's budget.
      const cause = `pod disruption budget ${nameOf(budget)} is misconfigured and requires zero voluntary evictions`;
      return this.#setback('error', `${refused}: ${cause}`);
    }
    const { maxAttempts, forcedAt } = this.#drain.policy;
    const deletedAt = this.#useAttempt(pod) + maxAttempts * evictionSpacing;
    const cause = budget ? `disruption budget ${nameOf(budget)} allows no disruption now` : error.message;
    const sequel = deletedAt < forcedAt ? `; it will be deleted regardless at about ${formatTime(deletedAt)}` : '';
    return this.#setback('blocked', `${refused}: ${cause}${sequel}`);
  }

  /** Counts down this pass's copy, so that room for one pod is not tried by all. */
  #takeRoom({ metadata, status }: PodDisruptionBudget): boolean {
    if (!status?.disruptionsAllowed || status.observedGeneration !== metadata.generation) return false;
    status.disruptionsAllowed--;
    return true;
  }

  /** Gives the time of the first. */
  #useAttempt(pod: Pod): number {
    const record = this.#memory.recordOf(pod);
    record.attempts++;
    record.firstAttemptAt ??= this.#drain.pass.clock.now();
    return record.firstAttemptAt;
  }

  #budgetsIn(namespace: string): Promise<PodDisruptionBudget[]> {
    const budgets = this.#budgets.get(namespace) ?? this.#drain.target.list(PodDisruptionBudgets, { namespace });
    this.#budgets.set(namespace, budgets);
    return budgets;
  }

  #failure(pod: Pod, error: KubeError): Setback {
    const setback = this.#setback(kindOf(error), `Pod ${nameOf(pod)} could not be evicted: ${error.message}`);
    return { ...setback, inDoubt: error.status === 0 || error.status >= 500 };
  }

  #setback(kind: Blocker['kind'], text: string): Setback {
    const { clock, random } = this.#drain.pass;
    return { kind, text, wakeAt: clock.now() + evictionSpacing + Math.floor(random.fraction() * spread) };
  }
}
