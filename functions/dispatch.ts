/** From a key to a report: finds the key's cluster, checks that it is ours to touch, and runs its kind's reconciler. */
import { everywhere, type Key, type KeyKind, parseKey } from '../kube/rules/key.ts';
import { followerNote } from '../kube/rules/routing.ts';
import type { Outcome, Reconciler, Report, Run } from '../queue/ports.ts';
import { reconcileMachine } from './machine/reconcile.ts';
import { reconcileMachineClass } from './machine-class/reconcile.ts';
import { reconcileSecrets } from './machine-class/secrets.ts';
import { reconcileMachineDeployment } from './machine-deployment/reconcile.ts';
import { reconcileMachineSet } from './machine-set/reconcile.ts';
import { reconcileNode } from './node/reconcile.ts';
import { probeApiHealth, recordOutage } from './periodic/api-health.ts';
import { sweepOrphanVms } from './periodic/orphan-vms.ts';
import { poll, vanishedNote } from './periodic/poll.ts';
import { Clusters, type Targeting } from './runtime/clusters.ts';
import { outcomeOfError } from './runtime/failure.ts';
import { openPass } from './runtime/open-pass.ts';
import { gone } from './runtime/outcome.ts';
import type { Reconcile } from './runtime/pass.ts';
import { holdForSharers, holdForTarget, holdForUpstream } from './runtime/preconditions.ts';
import type { Services } from './runtime/services.ts';

const reconcilers = {
  Machine: reconcileMachine,
  MachineSet: reconcileMachineSet,
  MachineDeployment: reconcileMachineDeployment,
  MachineClass: reconcileMachineClass,
  OrphanVms: sweepOrphanVms,
  ApiHealth: probeApiHealth,
  Secrets: reconcileSecrets,
} satisfies Record<Exclude<KeyKind, 'Poll' | 'Node'>, Reconcile>;

/** These pass by themselves, and would only crowd out the rest of a log or history. */
const routineFailures = ['conflict', 'lock-lost'];

export function createReconciler(services: Services): Reconciler {
  const { clock, log, notes, history, isPaused = async () => false } = services;
  const clusters = new Clusters(services);

  function caught(error: unknown, run: Run): Outcome {
    const outcome = outcomeOfError(error, clock.now());
    if (outcome.kind === 'failed' && outcome.reason === 'error') {
      log.error({ key: run.key, stack: (error as Error).stack }, 'unexpected error');
    }
    return outcome;
  }

  async function runPass(run: Run, key: Key, targeting: Targeting, reconcile: Reconcile): Promise<Report> {
    const { pass, account } = openPass(services, clusters, run, key, targeting);
    // Settled machines get no pass, so the Secret itself must say that it is refused.
    if (targeting.kind === 'unusable' && targeting.secret && key.name === '-') {
      await pass.events.warn(targeting.secret, targeting.reason, targeting.message);
    }
    const outcome = await reconcile(pass).catch((error) => caught(error, run));
    return { outcome, ...account() };
  }

  async function passOverNode(run: Run, key: Key): Promise<Report> {
    const target = await clusters.targetById(key.scope);
    if (!target) return { outcome: gone };
    const follower = await notes.get(followerNote(key.scope, key.name));
    if (follower) await services.waker.wake([{ key: follower }]);
    const reconcile: Reconcile = async (pass) =>
      (await holdForSharers(pass, clusters, isPaused)) ?? reconcileNode(pass);
    return runPass(run, key, { kind: 'target', target, own: false }, reconcile);
  }

  async function passInNamespace(run: Run, key: Key, reconcile: Reconcile): Promise<Report> {
    const hold = await holdForUpstream(clusters, key.scope, clock.now());
    if (hold && (await notes.get(vanishedNote(run.key)))) return { outcome: gone };
    // A Lease that cannot be read is how an outage of the control cluster shows.
    if (hold?.kind === 'failed' && key.kind === 'ApiHealth') {
      return runPass(run, key, { kind: 'none' }, (pass) => recordOutage(pass, hold.message));
    }
    if (hold) return { outcome: hold };
    const targeting = await clusters.targetOf(key.scope);
    if (targeting.kind === 'unusable' && key.kind === 'Machine') {
      return { outcome: (await runPass(run, key, targeting, (pass) => holdForTarget(pass, targeting))).outcome };
    }
    const report = await runPass(run, key, targeting, reconcile);
    // A chore reschedules itself for ever, so it has to be told that its namespace is empty.
    const isLastChore = key.name === '-' && (await notes.get(vanishedNote(run.key)));
    return isLastChore ? { outcome: gone } : report;
  }

  async function dispatch(run: Run): Promise<Report> {
    const key = parseKey(run.key);
    if (!key) return { outcome: gone };
    if (key.kind === 'Node') return passOverNode(run, key);
    if (key.kind === 'Poll' && key.scope === everywhere) return poll(services, clusters, undefined);
    if (key.scope === everywhere || !clusters.serves(key.scope)) return { outcome: gone };
    if (key.kind === 'Poll') return poll(services, clusters, key.scope);
    return passInNamespace(run, key, reconcilers[key.kind]);
  }

  async function tell({ key, previous }: Run, outcome: Outcome): Promise<void> {
    if (outcome.kind === 'gone' || outcome.kind === 'settled' || outcome.message === previous?.message) return;
    const { reason, message } = outcome;
    if (routineFailures.includes(reason)) return log.debug({ key, reason }, 'pass will be repeated');
    if (outcome.kind === 'failed') log.warn({ key, reason, cause: message }, 'pass failed');
    else log.debug({ key, reason, cause: message }, 'pass is waiting');
    await history.add(key, { at: clock.now(), text: message });
  }

  return async (run) => {
    const report = await dispatch(run).catch((error): Report => ({ outcome: caught(error, run) }));
    await tell(run, report.outcome).catch(() => log.debug({ key: run.key }, 'history is not available'));
    return report;
  };
}
