import t from 'tap';
import { aMachine, aMachineDeployment, aMachineSet, merged, stored } from '../../support/builders.ts';
import { aDisruptionBudget } from '../../support/disruption-budgets.ts';
import { serve } from '../../support/webhooks.ts';

const { admit } = serve();
const create = (object) => admit(`${object.kind.toLowerCase()}s`, { operation: 'CREATE', object: stored(object) });
const deployment = (overrides) => aMachineDeployment('web', overrides);
const annotated = (annotations) => ({ metadata: { annotations } });
const window = (fields) => aDisruptionBudget({ windows: [{ schedule: '0 22 * * 1-5', duration: '6h', ...fields }] });

t.test('a bad value is refused by its field', async (t) => {
  for (const [object, message] of [
    [deployment({ spec: { replicas: 2147483647 } }), /^spec.replicas: 2147483647 .* 5000 .*--max-machines/],
    [aMachineSet('s', { spec: { replicas: 5001 } }), /^spec.replicas: /],
    [aMachine('m', { spec: { healthTimeout: '-1s' } }), 'spec.healthTimeout: must not be negative'],
    [aMachine('m', { spec: { maxEvictRetries: -1 } }), 'spec.maxEvictRetries: must not be negative'],
    [deployment({ spec: { template: { spec: { drainTimeout: '-2h' } } } }), /^spec.template.spec.drainTimeout: /],
    [deployment({ spec: { progressDeadlineSeconds: -1 } }), /^spec.progressDeadlineSeconds: /],
    [
      deployment(annotated({ 'node.machine.sapcloud.io/effective-creation-timeout': '-5m' })),
      /creation-timeout"\]: must not/,
    ],
    ...['30s', '30d', '-1h', ''].map((age) => [
      deployment(annotated({ 'machine.sapcloud.io/max-age': age })),
      /max-age"\]: .* at least 1m/,
    ]),
    [deployment(annotated({ 'machine.sapcloud.io/on-failed-rollout': 'undo' })), /on-failed-rollout"\]: "undo"/],
    [aMachine('m', annotated({ 'pre-drain.hook.machine.sapcloud.io': '' })), /^metadata.annotations.*is no hook/],
    [
      deployment({ spec: { template: annotated({ 'predrain.hook.machine.sapcloud.io/a': '' }) } }),
      /^spec.template.metadata.*is no hook/,
    ],
    [
      deployment({ spec: { template: annotated({ 'pre-drain.hook.machine.sapcloud.io/a b': '' }) } }),
      /a b"\]: is not a valid key/,
    ],
    ...[-1, '3', '2.5%', '101%', undefined].map((maxDisrupted) => [
      aDisruptionBudget({ maxDisrupted }),
      /^spec.maxDisrupted: /,
    ]),
    [aDisruptionBudget({ selector: undefined }), /^spec.selector: is required/],
    [aDisruptionBudget({ selector: { matchExpressions: [{ key: 'a', operator: 'Is' }] } }), /^spec.selector: "Is"/],
    ...['', '@daily', '0 0 22 * * 1', '61 * * * *', '0 0 30 2 *', '2030-01-01T00:00:00 * * * *'].map((schedule) => [
      window({ schedule }),
      /^spec.windows\[0\].schedule: /,
    ]),
    ...['0s', '-1h', '1d', ''].map((duration) => [window({ duration }), /^spec.windows\[0\].duration: /]),
    ...['Europe/Berlim', '+01:00'].map((timeZone) => [window({ timeZone }), /^spec.windows\[0\].timeZone: /]),
    [aDisruptionBudget({ windows: Array(51).fill({ schedule: '* * * * *', duration: '1m' }) }), /^spec.windows: .* 50/],
  ]) {
    t.match(await create(object), { allowed: false, status: { message } }, String(message));
  }
});

t.test('values at the limits are let in', async (t) => {
  for (const object of [
    deployment({ spec: { replicas: 5000, template: { spec: { drainTimeout: '0s', maxEvictRetries: 0 } } } }),
    deployment(annotated({ 'machine.sapcloud.io/max-age': '1m', 'machine.sapcloud.io/on-failed-rollout': 'rollback' })),
    aMachine('m', annotated({ 'pre-terminate.hook.machine.sapcloud.io/backup': '' })),
    ...[0, '0%', '100%'].map((maxDisrupted) => aDisruptionBudget({ maxDisrupted })),
    window({ schedule: ' 0/15  22 * * MON-FRI', timeZone: 'Asia/Kolkata' }),
  ]) {
    t.has(await create(object), { allowed: true });
  }
});

t.test('the cap holds through the scale subresource, and shrinking always works', async (t) => {
  for (const [before, after, allowed] of [
    [3, 5001, false],
    [undefined, 2147483647, false],
    [3, 5000, true],
    [9000, 9001, false],
    [9000, 8000, true],
    [9000, undefined, true],
  ]) {
    const whole = (replicas) => merged(stored(deployment()), { spec: { replicas } });
    const scale = (replicas) => ({ kind: 'Scale', metadata: whole().metadata, spec: { replicas } });
    const writes = [
      { object: whole(after), oldObject: whole(before) },
      { subResource: 'scale', object: scale(after), oldObject: scale(before) },
    ];
    for (const write of writes) t.has(await admit('machinedeployments', write), { allowed }, `${before} to ${after}`);
  }
});

t.test('a change of a budget wakes it', async (t) => {
  const { admit, keys } = serve();
  await admit('machinedisruptionbudgets', { operation: 'CREATE', object: stored(aDisruptionBudget()) });
  t.same(keys(), ['MachineDisruptionBudget/default/workers']);
});
