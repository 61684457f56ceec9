/** Stored objects in the states that an operator's tools show, for tests that need no cluster. */
import picocolors from 'picocolors';
import { statusText } from '../../cli/inspect/status-text.ts';
import { linesOf } from '../../cli/inspect/terminal.ts';
import { explain } from '../../inspect/fleet/explanation.ts';
import { noticesOf } from '../../inspect/fleet/notices.ts';
import { overviewOf } from '../../inspect/fleet/overview.ts';
import { rowOf } from '../../inspect/fleet/rows.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { consentOf, unknownConsent } from '../../kube/rules/consent.ts';
import {
  aMachine,
  aMachineClass,
  aMachineDeployment,
  aMachineSet,
  aNamespace,
  anUpstreamDeployment,
  aPlaceholder,
  merged,
  ownedBy,
  stored,
} from './builders.ts';

export const now = Date.parse('2026-01-01T01:00:00Z');

export function machineIn(phase, name, owner?, overrides = {}) {
  const metadata = { labels: { node: name }, ...(owner && childOf(owner)) };
  const status = {
    currentStatus: { phase, lastUpdateTime: formatTime(now - 60_000) },
    conditions: ['Ready', 'DiskPressure', 'MemoryPressure', 'PIDPressure', 'NetworkUnavailable'].map((type) => ({
      type,
      status: type === 'Ready' ? 'True' : 'False',
    })),
  };
  return stored(aMachine(name, merged({ metadata, spec: { providerID: `virtual:///${name}` }, status }, overrides)));
}

const childOf = (owner) => ({ namespace: owner.metadata.namespace, ownerReferences: ownedBy(owner) });

const sized = (replicas, ready) => ({
  spec: { replicas },
  status: { replicas, readyReplicas: ready, availableReplicas: ready, updatedReplicas: replicas },
});

export function deploymentOf(name, replicas, overrides = {}) {
  return stored(aMachineDeployment(name, merged(sized(replicas, replicas), overrides)));
}

export function setOf(deployment, revision, replicas, ready = replicas) {
  const metadata = { ...childOf(deployment), annotations: { [Annotation.revision]: String(revision) } };
  return stored(aMachineSet(`${deployment.metadata.name}-r${revision}`, { metadata, ...sized(replicas, ready) }));
}

/** A class, a deployment, its set, and one machine for each phase given. */
export function poolOf(name, phases, namespace = 'default') {
  const ready = phases.filter((phase) => phase === 'Running').length;
  const deployment = deploymentOf(name, phases.length, { metadata: { namespace }, status: { readyReplicas: ready } });
  const set = setOf(deployment, 1, phases.length, ready);
  const machines = phases.map((phase, index) => machineIn(phase, `${name}-${index}`, set));
  return [stored(aMachineClass(undefined, { metadata: { namespace } })), deployment, set, ...machines];
}

export const rowsOf = (objects) => objects.map(rowOf);

export function lastPass(state, reason, message, overrides = {}) {
  return { state, reason, message, dueAt: now + 30_000, failures: state === 'failed' ? 1 : 0, ...overrides };
}

export function consentIn(state, name = 'default') {
  if (state === 'unknown') return unknownConsent(name, new Error('leases is forbidden'));
  const annotations = state === 'paused' ? { [OwnAnnotation.paused]: 'moving house' } : {};
  const deployment = { upstream: anUpstreamDeployment(), stopped: aPlaceholder({ spec: { replicas: 0 } }) }[state];
  const namespace = aNamespace(name, { metadata: { annotations } });
  return consentOf({ name, namespace, deployment, leases: [] }, { takeOverDelay: 0 }, now);
}

export function budgetWith(status, namespace = 'default') {
  return stored({ kind: 'MachineDisruptionBudget', metadata: { namespace, name: 'zones' }, spec: {}, status });
}

export const pipe = { colors: picocolors.createColors(false), width: Number.POSITIVE_INFINITY, now };
export const staffed = { pauses: [], workers: [{ id: 'one' }] };
export const mapOf = (record = {}) => new Map(Object.entries(record));

/** `passes` are by key, and `facts` by namespace. */
export const overview = (objects, passes, facts) => overviewOf(rowsOf(objects), mapOf(passes), { facts: mapOf(facts) });

/** The lines that `status` prints. */
export function status(objects, passes, { terminal = pipe, facts, pool = staffed } = {}) {
  const fleet = overview(objects, passes, facts);
  const notices = noticesOf({ pool, passes: mapOf(passes), clusters: fleet.clusters, now });
  return linesOf({ namespace: 'default', notices, ...fleet }, statusText, terminal);
}

export function why(key, objects, { passes, facts, ...given } = {}) {
  const [kind, namespace, name] = key.split('/');
  const known = { rows: rowsOf(objects), passes: mapOf(passes), facts: mapOf(facts), history: [], pool: staffed, now };
  return explain({ kind, namespace, name }, { ...known, ...given });
}

/** The text of an explanation's lines with this label. */
export function answer({ answers, facts }, label) {
  return [...answers, ...facts].flatMap((each) => (each.label === label ? [each.text] : [])).join('\n');
}

/** Markup, a terminal's title and screen commands, and a mark that reverses what follows it. */
export const hostileText = '<img src=x onerror=alert(1)><script>alert(2)</script> \x1b]0;owned\x07\x1b[2J\x9b31m\u202e';
export const obeyedByTerminals = /[^\P{Cc}\n]|\u202e/u;
