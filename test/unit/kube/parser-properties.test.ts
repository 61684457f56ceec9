import { deepStrictEqual } from 'node:assert';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { formatDuration, hour, minute, parseDuration, second } from '../../../kube/kinds/duration.ts';
import { resolveIntOrString } from '../../../kube/kinds/int-or-string.ts';
import { copyOf, sameJson } from '../../../kube/kinds/json.ts';
import { parseQuantity, sameQuantity } from '../../../kube/kinds/quantity.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { formatTime, parseTime } from '../../../kube/kinds/time.ts';
import { Annotation, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { keyFor, parseKey, periodicKey } from '../../../kube/rules/key.ts';
import { pendingReplacementsOf, setPendingReplacements } from '../../../kube/rules/pending-replacements.ts';
import {
  appliedRemovalsOf,
  removalRequestsOf,
  setAppliedRemovals,
  setRemovalRequests,
} from '../../../kube/rules/removal-requests.ts';
import { formatSelector, selectorProblem, selects } from '../../../kube/rules/selector.ts';
import { filterFor } from '../../simulation/world/query.ts';
import { holds, textOf } from '../../support/properties.ts';

const longestDuration = Math.floor(2 ** 63 / 1e6);
const huge = 1024 * 1024;

t.test('a duration survives being written and read', async (t) => {
  holds(t, [fc.integer({ min: -longestDuration, max: longestDuration })], (ms) => {
    return Math.round(parseDuration(formatDuration(ms))) === ms;
  });
});

t.test('a duration is the sum of its terms, in any order', async (t) => {
  const units = { ms: 1, s: second, m: minute, h: hour };
  const term = fc.tuple(fc.nat(9999), fc.constantFrom(...Object.keys(units)));
  holds(t, [fc.array(term, { minLength: 1 })], (terms) => {
    const sum = terms.reduce((total, [amount, unit]) => total + amount * units[unit], 0);
    return parseDuration(terms.flat().join('')) === sum;
  });
});

t.test("a text is a duration exactly when Go's grammar says so", async (t) => {
  const grammar = /^[+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$/;
  holds(t, [textOf(['0', '1', '.', '+', '-', ' ', '\n', 'e', 'd', 'h', 'm', 's', 'n', 'µ'], 6)], (text) => {
    return Number.isFinite(parseDuration(text)) === grammar.test(text);
  });
});

t.test('a quantity has one value in every spelling', async (t) => {
  holds(t, [fc.bigInt({ min: 0n, max: 10n ** 18n })], (n) => {
    const spellings = [`${n}Ki`, `${n * 1024n}`, `+${n * 1024000n}m`, `${n * 1024n}.0e0`, `${n * 10240n}E-1`];
    return spellings.every((text) => parseQuantity(text) === n * 1024n * 10n ** 9n) && !sameQuantity(`${n}`, `${n}1n`);
  });
});

t.test("a text is a quantity exactly when Kubernetes' grammar says so", async (t) => {
  const grammar = /^[+-]?(\d+\.?\d*|\.\d+)([KMGE]i|[mkMGE]|[eE][+-]?\d+)?$/;
  holds(t, [textOf(['0', '1', '.', '-', ' ', 'e', 'E', 'K', 'k', 'M', 'm', 'i'], 4)], (text) => {
    // The pattern of the CRDs also lets a whole exponent be spelled with a point.
    fc.pre(!/[eE].*\./.test(text));
    return (parseQuantity(text) !== undefined) === grammar.test(text);
  });
});

t.test('a percentage rounds as asked, and anything else that is not a count is refused', async (t) => {
  holds(t, [fc.nat(1000), fc.nat(100_000)], (percent, total) => {
    const [down, up] = ['down', 'up'].map((rounding) => resolveIntOrString(`${percent}%`, total, rounding));
    return down * 100 <= percent * total && percent * total <= up * 100 && up - down <= 1;
  });
  holds(t, [textOf(['1', '.', '%', '-', ' ', 'e'], 5)], (text) => {
    return (resolveIntOrString(text, 10, 'up') !== undefined) === /^-?1+%$/.test(text);
  });
});

t.test('a time survives being written and read, with any offset', async (t) => {
  holds(t, [fc.nat(2 ** 31 - 1), fc.nat(14)], (seconds, offset) => {
    const ms = seconds * second;
    const shifted = formatTime(ms + offset * hour).replace('Z', `+${String(offset).padStart(2, '0')}:00`);
    return parseTime(formatTime(ms)) === ms && parseTime(shifted) === ms;
  });
});

const labelKey = fc.constantFrom('a', 'b', 'example.com/c', 'constructor', 'in');
const labelValue = fc.constantFrom('', 'x', 'y', 'x.y-z');
const labels = fc.dictionary(labelKey, labelValue, { noNullPrototype: true });

t.test('a selector picks the same objects here as its text does on the API server', async (t) => {
  const expression = fc.oneof(
    fc.record({ key: labelKey, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
    fc.record({
      key: labelKey,
      operator: fc.constantFrom('In', 'NotIn'),
      values: fc.array(labelValue, { minLength: 1, maxLength: 3 }),
    }),
  );
  const selector = fc.record(
    { matchLabels: labels, matchExpressions: fc.array(expression, { maxLength: 2 }) },
    { requiredKeys: [] },
  );
  holds(t, [selector, labels], (selector, labels) => {
    const onServer = filterFor(Machines, { labelSelector: formatSelector(selector) });
    return selects(selector, labels) === onServer({ metadata: { labels } });
  });
});

t.test('no key or value can add a term to a selector', async (t) => {
  const word = textOf(['a', ',', '=', '!', ' in ', '(', ')', '\n', '/'], 4);
  holds(t, [word, word], (key, value) => {
    const selector = { matchLabels: { [key]: value } };
    return selectorProblem(selector) !== undefined || /^a+(\/a+)?=a*$/.test(formatSelector(selector));
  });
});

t.test('a key is read back as it was made, and no other text is a key', async (t) => {
  const name = fc.stringMatching(/^[a-z0-9][-a-z0-9.]{0,40}$/);
  holds(t, [name, name], (scope, name) => {
    const key = parseKey(keyFor('Machine', scope, name));
    return key.scope === scope && key.name === name && parseKey(periodicKey('OrphanVms', scope)).scope === scope;
  });
  holds(t, [textOf(['Machine', 'Pod', '/', '/', 'a', '..', ':', '\n'], 6)], (text) => {
    return (parseKey(text) !== undefined) === /^Machine\/a[a.]*\/a[a.]*$/.test(text);
  });
});

const annotated = (key, text) => ({ metadata: { annotations: { [key]: text } } });
const machineName = fc.stringMatching(/^[a-z0-9][-a-z0-9.]{0,20}$/);
const wholeSeconds = fc.nat(2 ** 31 - 1).map((seconds) => seconds * second);
const scrap = textOf(['a', 'A', '~', '~', ',', ' ', '\n', '/', '-1', '2026-01-01T00:00:00Z', 'é'], 8);

t.test("the autoscaler's requests keep their spelling, and a malformed one costs no other", async (t) => {
  const request = fc.record({ machine: machineName, time: fc.option(wholeSeconds, { nil: undefined }) });
  const read = (text) => removalRequestsOf(annotated(Annotation.triggerDeletion, text));
  holds(t, [request, scrap, scrap], ({ machine, time }, before, after) => {
    const text = time === undefined ? machine : `${machine}~${formatTime(time)}`;
    const requests = read([before, text, after].join());
    deepStrictEqual(requests, [...read(before), { text, machine, time }, ...read(after)]);
    const draft = { metadata: {} };
    setRemovalRequests(draft, requests);
    deepStrictEqual(removalRequestsOf(draft), requests);
    return requests.every((each) => /^[a-z0-9][-a-z0-9.]*$/.test(each.machine));
  });
});

t.test('pending replacements and applied removals are read back as written, whatever stands before them', async (t) => {
  const replacement = fc.record(
    { machine: machineName, holdUntil: wholeSeconds, priority: fc.integer() },
    { noNullPrototype: true },
  );
  holds(t, [fc.uniqueArray(replacement, { selector: ({ machine }) => machine }), scrap], (pending, before) => {
    const set = { metadata: {} };
    const names = pending.map(({ machine }) => machine);
    setPendingReplacements(set, pending);
    setAppliedRemovals(set, [...names, ...names]);
    deepStrictEqual([pendingReplacementsOf(set), appliedRemovalsOf(set)], [pending, names]);
    const text = `${before},${set.metadata.annotations?.[OwnAnnotation.pendingReplacements] ?? ''}`;
    const found = pendingReplacementsOf(annotated(OwnAnnotation.pendingReplacements, text));
    return pending.every((each) => found.some((other) => isDeepStrictEqual(other, each)));
  });
});

t.test('lists as long as an annotation can be are read whole', async (t) => {
  const names = Array.from({ length: 32 * 1024 }, (_, index) => `m${100_000 + index}`);
  t.equal(removalRequestsOf(annotated(Annotation.triggerDeletion, names.join())).length, names.length);
  for (const filler of [',', '~', 'a']) {
    t.same(removalRequestsOf(annotated(Annotation.triggerDeletion, filler.repeat(huge))), []);
    t.same(pendingReplacementsOf(annotated(OwnAnnotation.pendingReplacements, filler.repeat(huge))), []);
  }
});

t.test('a copy shares nothing with its original, and is the same JSON exactly when it would arrive so', async (t) => {
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom(0, '', '0', null),
      fc.array(tie('tree'), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom('a', 'length', '__proto__'), fc.option(tie('tree'), { nil: undefined })),
    ),
  }));
  const sent = (value) => JSON.parse(JSON.stringify(value));
  const partsOf = (value) => (value instanceof Object ? [value, ...Object.values(value).flatMap(partsOf)] : []);
  holds(t, [tree, tree], (a, b) => {
    const copy = copyOf(a);
    deepStrictEqual(copy, sent(a));
    const isShared = partsOf(copy).some((part) => partsOf(a).includes(part));
    return !isShared && sameJson(a, copy) && sameJson(a, b) === isDeepStrictEqual(sent(a), sent(b));
  });
});

t.test('values past the limits are refused', async (t) => {
  t.equal(parseDuration('2562047h'), 2562047 * hour);
  t.equal(parseDuration('2562048h'), undefined);
  t.equal(parseDuration(`${'9'.repeat(huge)}s`), undefined);
  t.equal(parseDuration('9'.repeat(huge)), undefined);
  t.equal(parseQuantity('1'.repeat(100)), BigInt('1'.repeat(100)) * 10n ** 9n);
  t.equal(parseQuantity('1'.repeat(101)), undefined);
  t.equal(parseQuantity('1e100'), 10n ** 109n);
  t.equal(parseQuantity('1e999999999'), undefined);
  t.equal(resolveIntOrString(2 ** 31, 1, 'up'), undefined);
  t.equal(resolveIntOrString(`${'9'.repeat(huge)}%`, 1, 'up'), undefined);
  t.equal(parseTime(`2026-01-01T00:00:00.${'0'.repeat(huge)}`), undefined);
  t.equal(parseKey(`Machine/a/${'a'.repeat(254)}`), undefined);
  t.match(selectorProblem({ matchLabels: { a: 'x'.repeat(64) } }), /is not a label value/);
  t.match(selectorProblem({ matchLabels: { ['a.'.repeat(huge)]: 'x' } }), /is not a label key$/);
});
