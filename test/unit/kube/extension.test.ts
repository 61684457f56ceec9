import t from 'tap';
import { missingDrivers, operationOf } from '../../../kube/rules/extension.ts';
import { placeholderProblem, placeholderTemplate } from '../../../kube/rules/placeholder.ts';
import { aMachineClass, aNamespace, anExtension, anUpstreamDeployment } from '../../support/builders.ts';

t.test('the operation follows from the request and the last answer', async (t) => {
  for (const [asked, last, isDeleting, expected] of [
    ['reconcile', undefined, false, 'Create'],
    ['reconcile', 'Create Error', false, 'Create'],
    ['reconcile', 'Create Succeeded', false, 'Reconcile'],
    [undefined, 'Restore Succeeded', false, 'Restore'],
    ['reconcile', 'Restore Error', false, 'Restore'],
    ['wait-for-state', undefined, false, undefined],
    ['wait-for-state', undefined, true, 'Delete'],
    ['restore', 'Migrate Succeeded', false, 'Restore'],
    ['migrate', 'Reconcile Succeeded', true, 'Migrate'],
    [undefined, 'Migrate Error', false, 'Migrate'],
    ['reconcile', 'Migrate Succeeded', false, undefined],
    [undefined, 'Migrate Succeeded', true, 'Migrate'],
    ['reconcile', 'Reconcile Succeeded', true, 'Delete'],
  ]) {
    const [type, state] = last?.split(' ') ?? [];
    const extension = anExtension({
      metadata: {
        annotations: { 'gardener.cloud/operation': asked },
        deletionTimestamp: isDeleting ? '2026-01-01T00:00:00Z' : undefined,
      },
      status: last && { lastOperation: { type, state } },
    });
    t.equal(operationOf(extension), expected, `${asked} after ${last}${isDeleting ? ', deleting' : ''}`);
  }
  t.equal(operationOf(anExtension({ spec: { type: 'other' } })), undefined);
});

t.test("Gardener names a cloud in lower case, and a class by the driver's own name", async (t) => {
  const shoot = aNamespace('shoot', { metadata: { labels: { 'shoot.gardener.cloud/provider': 'openstack' } } });
  t.equal(missingDrivers(shoot, [aMachineClass('a', { provider: 'OpenStack' })], ['OpenStack']), undefined);
  t.match(missingDrivers(shoot, [], ['AWS']), /"openstack".*drivers for AWS/);
  t.match(missingDrivers(aNamespace(), [aMachineClass('a', { provider: 'aws' })], ['AWS']), /"aws" of MachineClass a/);
});

t.test('the placeholder keeps where upstream ran, and nothing that it was given', async (t) => {
  const placement = { priorityClassName: 'high', tolerations: [{ operator: 'Exists' }] };
  const given = { initContainers: [{}], volumes: [{}], serviceAccountName: 'upstream', hostNetwork: true };
  const { template } = anUpstreamDeployment({
    spec: { template: { metadata: { annotations: { checksum: '1' } }, spec: { ...placement, ...given } } },
  }).spec;
  const placeholder = placeholderTemplate(template, 'idle');
  const { containers, ...rest } = placeholder.spec;
  t.same(rest, { ...placement, automountServiceAccountToken: false });
  t.same(Object.keys(placeholder.metadata), ['labels']);
  t.same(placeholderTemplate(placeholder, 'idle'), placeholder, 'a second call changes nothing');
});

t.test('a Deployment of another shape is refused by the field', async (t) => {
  const expression = { key: 'app.kubernetes.io/name', operator: 'DoesNotExist' };
  t.equal(placeholderProblem(anUpstreamDeployment()), undefined);
  t.match(placeholderProblem({}), /no spec\.template\.spec/);
  t.match(placeholderProblem(anUpstreamDeployment({ spec: { selector: undefined } })), /no spec\.selector/);
  t.match(
    placeholderProblem(anUpstreamDeployment({ spec: { selector: { matchExpressions: [expression] } } })),
    /not match/,
  );
});
