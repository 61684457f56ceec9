import t from 'tap';
import { consentOf } from '../../../kube/rules/consent.ts';
import {
  aNamespace,
  anExtension,
  anUpstreamDeployment,
  anUpstreamLease,
  aPlaceholder,
} from '../../support/builders.ts';

const now = Date.parse('2026-01-01T12:00:00Z');
const deletionTimestamp = '2026-01-01T11:00:00Z';
const shoot = { 'gardener.cloud/role': 'shoot' };
const optedIn = { ...shoot, 'extensions.gardener.cloud/millwright': 'true' };
const [paused, active] = ['paused', 'active'].map((name) => ({ [`machine.sapcloud.io/${name}`]: '' }));
const ns = (metadata) => ({ namespace: aNamespace('n', { metadata }) });
const ours = (overrides?) => ({ deployment: aPlaceholder(overrides) });
const lease = (ageMs) => ({ leases: [anUpstreamLease(now - ageMs)] });
const extension = anExtension();

for (const [name, state, inputs, gardener] of [
  ['no sign of anybody', 'active', {}],
  ['a placeholder', 'active', { ...ours(), ...ns({ labels: shoot }), ...lease(120_000) }],
  ['a placeholder whose replicas are left to the default', 'active', ours({ spec: { replicas: undefined } })],
  ['an empty pause, beside upstream', 'paused', { ...ns({ annotations: paused }), deployment: anUpstreamDeployment() }],
  ['a pause in Redis', 'paused', { isPausedInRedis: true }],
  ['upstream at zero', 'upstream', { deployment: anUpstreamDeployment({ spec: { replicas: 0 } }) }],
  ['old pods', 'upstream', ours({ status: { replicas: 2, updatedReplicas: 1 } })],
  ['old pods and no new one', 'upstream', ours({ status: { replicas: 1 } })],
  ['a fresh Lease', 'upstream', { ...ours({ spec: { replicas: 0 } }), ...lease(119_000) }],
  ['a placeholder at zero', 'stopped', ours({ spec: { replicas: 0 } })],
  ['a placeholder that is being deleted', 'stopped', ours({ metadata: { deletionTimestamp } })],
  ['a shoot without a Deployment', 'stopped', ns({ labels: shoot })],
  ['an old Lease without a Deployment', 'stopped', lease(1e10)],
  ['an Extension without the label', 'stopped', { ...ours(), ...ns({ labels: shoot }), extension }, { alsoServed: [] }],
  ['an Extension with the label', 'active', { ...ours(), ...ns({ labels: optedIn }), extension }, { alsoServed: [] }],
  ['the label alone', 'active', { ...ours(), ...ns({ labels: optedIn }) }, { alsoServed: [] }],
  ['a shoot that has not opted in', 'upstream', { ...ours(), ...ns({ labels: shoot }) }, { alsoServed: undefined }],
  ['a plain namespace that is also served', 'active', {}, { alsoServed: ['n'] }],
  ['a deleted Namespace without a record', 'stopped', { ...ours(), ...ns({ deletionTimestamp }) }],
  ['a deleted Namespace with one', 'active', ns({ deletionTimestamp, labels: shoot, annotations: active })],
  ['a deleted Namespace that is paused', 'paused', ns({ deletionTimestamp, annotations: { ...active, ...paused } })],
]) {
  t.test(`${name}: ${state}`, async (t) => {
    const all = { name: 'n', ...ns({}), leases: [], ...inputs };
    t.equal(consentOf(all, { takeOverDelay: 120_000, gardener }, now).state, state);
  });
}
