import t from 'tap';
import { formatDuration, parseDuration } from '../../../kube/kinds/duration.ts';
import { resolveIntOrString } from '../../../kube/kinds/int-or-string.ts';
import { sameQuantity } from '../../../kube/kinds/quantity.ts';
import { parseTime } from '../../../kube/kinds/time.ts';
import { sameMeaning } from '../../../kube/rules/equality.ts';
import { problemsOf } from '../../../kube/rules/validation.ts';
import { aMachine, aMachineDeployment, aMachineSet } from '../../support/builders.ts';

t.test('durations read and write as in Go', async (t) => {
  const respelled = { '1.5h': '1h30m0s', '90s': '1m30s', '0': '0s', '.5s': '500ms', '-2m': '-2m0s', '1500µs': '2ms' };
  for (const [text, written] of Object.entries(respelled)) t.equal(formatDuration(parseDuration(text)), written, text);
  for (const text of ['', '5', '1d', '1h 30m', 'h', '1e3s', '9999999h']) t.equal(parseDuration(text), undefined, text);
});

t.test('quantities compare by value', async (t) => {
  for (const [a, b] of [
    ['1Gi', '1024Mi'],
    ['0.5', '500m'],
    [2, '2'],
    ['1e3', '1k'],
  ])
    t.ok(sameQuantity(a, b), `${a}`);
  for (const [a, b] of [
    ['1G', '1Gi'],
    ['x', 'y'],
    ['1', undefined],
  ])
    t.notOk(sameQuantity(a, b), `${a}`);
});

t.test('an int-or-string is a whole number or a whole percentage', async (t) => {
  t.equal(resolveIntOrString('25%', 10, 'up'), 3);
  t.equal(resolveIntOrString('25%', 10, 'down'), 2);
  t.equal(resolveIntOrString(4, 10, 'down'), 4);
  for (const value of ['3', '2.5%', 1.5, 2 ** 31]) t.equal(resolveIntOrString(value, 10, 'up'), undefined, `${value}`);
});

t.test('times may have an offset, but must be RFC 3339', async (t) => {
  t.equal(parseTime('2026-04-06T09:20:38+02:00'), parseTime('2026-04-06T07:20:38Z'));
  t.equal(parseTime('April 6, 2026'), undefined);
});

t.test("a Go client's rewrite of a template means the same", async (t) => {
  const ours = { metadata: { labels: { a: 'b' } }, spec: { drainTimeout: '2h' } };
  const rewritten = {
    spec: { nodeTemplate: { metadata: { creationTimestamp: null }, spec: {} }, drainTimeout: '2h0m0s', providerID: '' },
    metadata: { creationTimestamp: null, labels: { a: 'b' }, annotations: {} },
  };
  t.ok(sameMeaning(ours, rewritten));
});

t.test('zero differs from absent where it has a meaning of its own', async (t) => {
  const zeros = [{ maxEvictRetries: 0 }, { drainTimeout: '0s' }, { nodeConditions: '' }, { labels: { a: '' } }];
  for (const value of zeros) t.notOk(sameMeaning(value, {}), JSON.stringify(value));
  t.notOk(sameMeaning({ taints: [{ key: 'a' }, { key: 'b' }] }, { taints: [{ key: 'b' }, { key: 'a' }] }));
});

t.test('validation names the field', async (t) => {
  const deployment = (spec) => aMachineDeployment('web', { spec });
  const rolling = (rollingUpdate) => deployment({ strategy: { rollingUpdate } });
  const inPlace = { type: 'InPlaceUpdate', inPlaceUpdate: { maxSurge: 0, maxUnavailable: 1 } };
  const cases = [
    [aMachine('m', { spec: { class: { kind: undefined } } }), 'spec.class.kind'],
    [aMachine('m', { spec: { healthTimeout: '1d' } }), 'spec.healthTimeout'],
    [
      aMachine('m', { spec: { nodeTemplate: { metadata: { labels: { a: 1 } } } } }),
      'spec.nodeTemplate.metadata.labels["a"]',
    ],
    [aMachineSet('s', { spec: { selector: { matchLabels: undefined } } }), 'spec.selector'],
    [deployment({ replicas: -1 }), 'spec.replicas'],
    [deployment({ selector: undefined }), 'spec.selector'],
    [deployment({ selector: { matchLabels: { other: 'x' } } }), 'spec.selector'],
    [deployment({ selector: { matchExpressions: [{ key: 'name', operator: 'DoesNotExist' }] } }), 'spec.selector'],
    [deployment({ selector: { matchExpressions: [{ key: 'name', operator: 'Like' }] } }), 'spec.selector'],
    [deployment({ template: { spec: { class: { name: '' } } } }), 'spec.template.spec.class.name'],
    [deployment({ template: { metadata: { finalizers: 'keep' } } }), 'spec.template.metadata.finalizers'],
    [deployment({ template: { metadata: { finalizers: [5] } } }), 'spec.template.metadata.finalizers'],
    [deployment({ strategy: undefined }), 'spec.strategy.type'],
    [rolling(undefined), 'spec.strategy.rollingUpdate'],
    [rolling({ maxSurge: undefined }), 'spec.strategy.rollingUpdate.maxSurge'],
    [rolling({ maxSurge: '3' }), 'spec.strategy.rollingUpdate.maxSurge'],
    [rolling({ maxUnavailable: '-1%' }), 'spec.strategy.rollingUpdate.maxUnavailable'],
    [deployment({ strategy: inPlace }), 'spec.strategy.inPlaceUpdate.orchestrationType'],
  ];
  for (const [object, field] of cases)
    t.same(
      problemsOf(object).map((problem) => problem.field),
      [field],
      field,
    );
  t.same(problemsOf(rolling({ maxSurge: 0 })), [], 'both budgets may be zero');
  t.same(problemsOf(deployment({ strategy: { type: 'Recreate', rollingUpdate: { maxSurge: 'x' } } })), []);
});
