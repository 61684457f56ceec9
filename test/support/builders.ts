/**
 * Valid objects with the least that each kind needs. Every builder takes overrides that are merged in deeply:
 * lists are replaced whole, and `undefined` removes a field.
 *
 *   aMachineDeployment('web', { metadata: { namespace }, spec: { replicas: 3 } })
 */
import { randomUUID } from 'node:crypto';
import { machineApiVersion } from '../../kube/kinds/resources.ts';

export const className = 'small';
export const secretName = 'cloud';
export const userData = 'join --token <<BOOTSTRAP_TOKEN>> --name <<MACHINE_NAME>>';

const isRecord = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

export function merged(base, overrides = {}) {
  const result = { ...base };
  for (const [key, value] of Object.entries(overrides)) {
    if (value === undefined) delete result[key];
    else result[key] = isRecord(value) ? merged(isRecord(result[key]) ? result[key] : {}, value) : value;
  }
  return result;
}

/** Encodes the values of a Secret's `data`. */
export function secretData(values) {
  return Object.fromEntries(Object.entries(values).map(([key, text]) => [key, Buffer.from(text).toString('base64')]));
}

function build(apiVersion, kind, name, fields, overrides) {
  return merged({ apiVersion, kind, metadata: { name, namespace: 'default' }, ...fields }, overrides);
}

const machineSpec = () => ({ class: { kind: 'MachineClass', name: className } });

const replication = (name) => ({
  replicas: 1,
  selector: { matchLabels: { name } },
  template: { metadata: { labels: { name } }, spec: machineSpec() },
});

export function aSecret(name = secretName, overrides = {}) {
  return build('v1', 'Secret', name, { data: secretData({ userData }) }, overrides);
}

/** A class of the virtual cloud, which refers to `aSecret()` in its own namespace. */
export function aMachineClass(name = className, overrides = {}) {
  const secretRef = { name: secretName, namespace: overrides.metadata?.namespace ?? 'default' };
  const fields = { provider: 'virtual', providerSpec: {}, secretRef };
  return build(machineApiVersion, 'MachineClass', name, fields, overrides);
}

export function aMachine(name, overrides = {}) {
  return build(machineApiVersion, 'Machine', name, { spec: machineSpec() }, overrides);
}

/** One replica, selected by the label `name`. */
export function aMachineSet(name, overrides = {}) {
  return build(machineApiVersion, 'MachineSet', name, { spec: replication(name) }, overrides);
}

/** One replica, selected by the label `name`, rolled with a surge of one. */
export function aMachineDeployment(name, overrides = {}) {
  const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
  return build(machineApiVersion, 'MachineDeployment', name, { spec: { ...replication(name), strategy } }, overrides);
}

/** A Node that is ready. */
export function aNode(name, overrides = {}) {
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  return build('v1', 'Node', name, { metadata: { name }, spec: {}, status }, overrides);
}

/** A running Pod; give it `spec.nodeName`. A real API server resets the status on create. */
export function aPod(name, overrides = {}) {
  const spec = { containers: [{ name: 'app', image: 'app' }] };
  const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  return build('v1', 'Pod', name, { spec, status }, overrides);
}

export function aNamespace(name = 'default', overrides = {}) {
  return merged({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, overrides);
}

/** Upstream's Deployment, with one replica. */
export function anUpstreamDeployment(overrides = {}) {
  const labels = { app: 'kubernetes', role: 'machine-controller-manager' };
  const containers = [{ name: 'machine-controller-manager', image: 'machine-controller-manager' }];
  const spec = {
    replicas: 1,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers } },
  };
  return build('apps/v1', 'Deployment', 'machine-controller-manager', { spec }, overrides);
}

/** The same Deployment after a take-over. */
export function aPlaceholder(overrides = {}) {
  const metadata = { labels: { 'app.kubernetes.io/name': 'millwright-placeholder' } };
  const spec = { containers: [{ name: 'placeholder', image: 'pause' }] };
  return merged(anUpstreamDeployment({ spec: { template: { metadata, spec } } }), overrides);
}

/** One of upstream's Leases, last renewed at a time in milliseconds. */
export function anUpstreamLease(renewedAt, overrides = {}) {
  const renewTime = new Date(renewedAt).toISOString().replace('Z', '000Z');
  const spec = { holderIdentity: 'upstream', leaseDurationSeconds: 15, renewTime };
  return build('coordination.k8s.io/v1', 'Lease', 'machine-controller-manager', { spec }, overrides);
}

export function anExtension(overrides = {}) {
  const fields = { spec: { type: 'millwright' } };
  return build('extensions.gardener.cloud/v1alpha1', 'Extension', 'millwright', fields, overrides);
}

/** Adds what an API server would, for tests that run without one. */
export function stored(object) {
  const stamps = { uid: randomUUID(), resourceVersion: '1', generation: 1, creationTimestamp: '2026-01-01T00:00:00Z' };
  return { ...object, metadata: { ...stamps, ...object.metadata } };
}

/** The value of `metadata.ownerReferences` for a child of a stored object. */
export function ownedBy({ apiVersion, kind, metadata }) {
  return [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true, blockOwnerDeletion: true }];
}
