import type { ReasonEntry, ReasonTable } from './entry.ts';

/** The state itself has an alert, which knows a hibernated cluster from one that was stopped by mistake. */
const withoutConsent = { severity: 'stuck', clusterWide: true, symptom: 'cluster', alert: 'none' } as const;
const onHold = { ...withoutConsent, alert: 'MillwrightClusterOnHold' } as const;

const routine = (cause: string): ReasonEntry => ({
  ...{ severity: 'routine', symptom: 'background', alert: 'none' },
  ...{ cause, remedy: 'nothing' },
});
const background = (cause: string): ReasonEntry => ({ ...routine(cause), severity: 'progress' });

export const clusterReasons = {
  'namespace-paused': {
    ...withoutConsent,
    cause: 'the Namespace has the annotation `machine.sapcloud.io/paused`',
    remedy: '`millwright queue resume -n NAMESPACE`',
  },
  upstream: {
    ...withoutConsent,
    cause: "the Deployment `machine-controller-manager` is upstream's, or still has upstream's pods",
    remedy: '[take the namespace over](take-over.md)',
  },
  'upstream-lease': {
    ...withoutConsent,
    cause: 'machine-controller-manager has renewed its Lease within `--take-over-delay`',
    remedy: 'wait out the delay; if it goes on renewing, [take the namespace over](take-over.md)',
  },
  stopped: {
    ...withoutConsent,
    cause: 'the placeholder is scaled to zero or is gone, as in hibernation, a migration or a meltdown',
    remedy: 'run the command that `status` shows, if the stop was not meant',
  },
  'consent-unknown': {
    ...withoutConsent,
    cause: "the Namespace, the Deployment or upstream's Leases cannot be read",
    remedy: 'restore the control API server, or apply the roles in `deploy/`',
  },
  'no-target': {
    ...onHold,
    cause: "the namespace's Secret `millwright-target` is missing or refused",
    remedy: 'mend the Secret as the message says',
  },
  'api-freeze': {
    ...onHold,
    cause: 'an API server of the cluster is unreachable, so only deletions go on',
    remedy: 'restore it; the freeze lifts by itself',
  },
  'nodes-unreadable': {
    ...onHold,
    cause: "the poll cannot list the target's Nodes, so only events tell of their changes",
    remedy: 'mend the target, or the role that the message names',
  },
  'api-error': {
    severity: 'progress',
    symptom: 'not-coming-up',
    alert: 'MillwrightNeedsAttention',
    cause: 'an API server failed or refused a request; the message has its answer',
    remedy: 'mend the role, quota or webhook that it names',
  },
  error: {
    severity: 'progress',
    symptom: 'background',
    alert: 'MillwrightNeedsAttention',
    cause: 'something unexpected went wrong, in Redis or in Millwright',
    remedy: "read the worker's log, which has the stack",
  },
  'rate-limit': {
    severity: 'progress',
    symptom: 'not-coming-up',
    alert: 'none',
    cause: "the cloud account's request budget is used up",
    remedy: 'wait',
  },
  'extension-failed': {
    severity: 'stuck',
    symptom: 'cluster',
    alert: 'MillwrightNeedsAttention',
    cause: 'a driver is missing, the Deployment cannot become the placeholder, or an opt-out cannot reach the shoot',
    remedy: 'read `status.lastError` of the `Extension`',
  },
  extension: routine("the shoot's access and metrics are checked every ten minutes"),
  conflict: routine('somebody else wrote the object first'),
  'lock-lost': routine('another worker has taken the key over'),
  poll: background('the next poll'),
  'api-probe': background('the next probe of the API servers'),
  secrets: background('the next look at the Secrets that classes use'),
  'orphan-sweep': background('the next sweep for VMs without a Machine'),
  'orphan-recheck': background('a VM has no Machine, and goes if a second sweep finds the same'),
  'node-unclaimed': background('no Machine claims a Node, which is released once the creation timeout has passed'),
} satisfies ReasonTable;
