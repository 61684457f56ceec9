/** From a key to a report: finds the key's cluster, checks that it is ours to touch, and runs its kind's reconciler. */
import { everywhere, type Key, type KeyKind, namespaceOfTarget, parseKey } from '../kube/rules/key.ts';
import type { Outcome, Reconciler, Report, Run } from '../queue/ports.ts';
import { reconcileExtension } from './extension/reconcile.ts';
import { reconcileMachine } from './machine/reconcile.ts';
import { reconcileMachineClass } from './machine-class/reconcile.ts';
import { reconcileMachineDeployment } from './machine-deployment/reconcile.ts';
import { reconcileMachineDisruptionBudget } from './machine-disruption-budget/reconcile.ts';
import { reconcileMachineSet } from './machine-set/reconcile.ts';
import { reconcileNode } from './node/reconcile.ts';
import { probeApiHealth, recordOutage, relyOnPoll } from './periodic/api-health.ts';
import { reconcileConsent } from './periodic/consent.ts';
import { sweepOrphanVms } from './periodic/orphan-vms/sweep.ts';
import { pollNodes } from './periodic/poll/nodes.ts';
import { pollNamespace, pollPool } from './periodic/poll/poll.ts';
import { findHeldSecrets, reconcileSecrets } from './periodic/secrets.ts';
import { Clusters } from './runtime/clusters.ts';
import { ConsentWithheld, namespaceGate, openGate, targetGate } from './runtime/consent-gate.ts';
import { outcomeOfError } from './runtime/failure.ts';
import { withoutNeighboursNodes } from './runtime/node-followers.ts';
import { openPass, type PassSetting } from './runtime/open-pass.ts';
import { gone } from './runtime/outcome.ts';
import { logOutcome } from './runtime/outcome-log.ts';
import type { Reconcile } from './runtime/pass.ts';
import { consentToBegin, waitForConsent, waitForTarget } from './runtime/preconditions.ts';
import { withRetryGate } from './runtime/retry-gate.ts';
import type { Services } from './runtime/services.ts';

/** These run only in a namespace that is active. */
const reconcilers = {
  Machine: withRetryGate(reconcileMachine),
  MachineSet: reconcileMachineSet,
  MachineDeployment: reconcileMachineDeployment,
  MachineClass: reconcileMachineClass,
  MachineDisruptionBudget: reconcileMachineDisruptionBudget,
  OrphanVms: sweepOrphanVms,
  ApiHealth: probeApiHealth,
  Secrets: reconcileSecrets,
} satisfies Partial<Record<KeyKind, Reconcile>>;

export function createReconciler(services: Services): Reconciler {
  const clusters = new Clusters(services);

  async function dispatch(run: Run): Promise<Report> {
    const key = parseKey(run.key);
    if (!key) return { outcome: gone };
    const { kind, scope } = key;
    if (kind === 'Nodes') return pollNodes(services, clusters, scope);
    if (kind === 'Node') return passInTarget(run, key);
    if (scope === everywhere && kind === 'Poll') return pollPool(services, clusters);
    if (scope === everywhere && kind === 'Secrets') return findHeldSecrets(services);
    if (scope === everywhere || !clusters.serves(scope)) return { outcome: gone };
    if (kind === 'Poll') return pollNamespace(services, clusters, scope);
    if (kind === 'Consent') {
      return runPass(run, { key, targeting: { kind: 'none' }, gate: openGate }, reconcileConsent(clusters));
    }
    if (kind === 'Extension') return passOverExtension(run, key);
    return clusters.consent.during(scope, () => passInNamespace(run, key, reconcilers[kind]));
  }

  /** Handing a shoot over is how its state changes, so this runs in every state. */
  async function passOverExtension(run: Run, key: Key): Promise<Report> {
    const { extension: options } = services;
    if (!options) return { outcome: gone };
    const targeting = await clusters.targetOf(key.scope);
    return runPass(run, { key, targeting, gate: openGate }, (pass) => reconcileExtension(pass, options));
  }

  async function passInTarget(run: Run, key: Key): Promise<Report> {
    const target = await clusters.targetById(key.scope);
    if (!target) return { outcome: gone };
    const owner = namespaceOfTarget(target.id);
    const isOurs = (namespace: string): boolean => owner === undefined || namespace === owner;
    if ((await withoutNeighboursNodes(services, target, isOurs, [key.name])).length === 0) return { outcome: gone };
    const gate = targetGate(services, clusters, target);
    return runPass(run, { key, targeting: { kind: 'target', target }, gate }, reconcileNode);
  }

  async function passInNamespace(run: Run, key: Key, reconcile: Reconcile): Promise<Report> {
    const polled = key.kind === 'ApiHealth' && (await relyOnPoll(services, key));
    if (polled) return { outcome: polled };
    const consent = await consentToBegin(services, clusters, key);
    const setting = { key, consent, gate: namespaceGate(services, clusters, key.scope) };
    const outage = (cause: string): Promise<Report> =>
      runPass(run, { ...setting, targeting: { kind: 'none' } }, (pass) => recordOutage(pass, cause));
    if (key.kind === 'ApiHealth' && consent.state === 'unknown') return outage(consent.message);
    if (consent.state !== 'active') return { outcome: await waitForConsent(services, run, key, consent) };

    const targeting = await clusters.targetOf(key.scope).catch((error: Error) => error);
    if (targeting instanceof Error) {
      if (key.kind !== 'ApiHealth') throw targeting;
      return outage(`The control API server does not answer: ${targeting.message}`);
    }
    if (targeting.kind !== 'unusable') return runPass(run, { ...setting, targeting }, reconcile);
    const { outcome, ...account } = await runPass(run, { ...setting, targeting }, waitForTarget(targeting, reconcile));
    return key.kind === 'Machine' ? { outcome } : { outcome, ...account };
  }

  async function runPass(run: Run, setting: PassSetting, reconcile: Reconcile): Promise<Report> {
    const { pass, account } = openPass(services, clusters, run, setting);
    try {
      const outcome = await reconcile(pass);
      return { outcome, ...account() };
    } catch (error) {
      if (!(error instanceof ConsentWithheld)) return { outcome: caught(error, run), ...account() };
      // Once consent is back, the poll wakes an object whose entry has no digest, and a periodic job that has no entry.
      return { outcome: setting.key.name === '-' ? gone : caught(error, run) };
    }
  }

  function caught(error: unknown, run: Run): Outcome {
    const outcome = outcomeOfError(error, services.clock.now());
    if (outcome.reason === 'error')
      services.log.error({ key: run.key, stack: (error as Error).stack }, 'unexpected error');
    return outcome;
  }

  return async (run) => {
    const report = await dispatch(run).catch((error): Report => ({ outcome: caught(error, run) }));
    await logOutcome(services, run, report.outcome);
    return report;
  };
}
