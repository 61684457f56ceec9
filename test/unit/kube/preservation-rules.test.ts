import fc from 'fast-check';
import t from 'tap';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation } from '../../../kube/kinds/wire-keys.ts';
import {
  compareByPreservation,
  isAutoPreserved,
  isKeptForInspection,
  markAutoPreserved,
  planAutoPreservation,
  unmarkAutoPreserved,
  verdictOnFailed,
} from '../../../kube/rules/auto-preservation.ts';
import { decidePreservation, effectiveWish, expiryAfter } from '../../../kube/rules/preservation.ts';
import { aMachine, aMachineSet, aNode, ownedBy, stored } from '../../support/builders.ts';

const now = Date.parse('2026-06-01T12:00:00Z');
const inMinutes = (minutes) => (minutes === undefined ? undefined : formatTime(now + minutes * 60_000));
const set = stored(aMachineSet('pool'));

/** `expiry` and `age` are minutes. */
function machine({ name = 'm', own, last, phase = 'Failed', expiry, age = 100, deleting, inSet } = {}) {
  const metadata = {
    annotations: { [Annotation.preserve]: own, [Annotation.lastNodePreserveValue]: last },
    creationTimestamp: inMinutes(-age),
    deletionTimestamp: deleting ? inMinutes(0) : undefined,
    ownerReferences: inSet ? ownedBy(set) : undefined,
  };
  const status = { currentStatus: { phase, preserveExpiryTime: inMinutes(expiry) } };
  return stored(aMachine(name, { metadata, status }));
}
const node = (value) => stored(aNode('n', { metadata: { annotations: { [Annotation.preserve]: value } } }));
const names = (machines) => machines.map(({ metadata }) => metadata.name);

function plan(limit, machines, { nodes = {}, leaving = [] } = {}) {
  const { release, preserve } = planAutoPreservation({
    machines,
    limit,
    now,
    nodeOf: ({ metadata }) => nodes[metadata.name],
    isLeaving: ({ metadata }) => leaving.includes(metadata.name),
  });
  return { release: names(release), preserve: names(preserve) };
}

t.test("the Node's annotation outranks the Machine's, and so does its removal", async (t) => {
  for (const [why, facts, onNode, wish] of [
    ['no Node', { own: 'now', last: 'false' }, undefined, 'now'],
    ['both annotated', { own: 'now' }, node('false'), 'false'],
    ['taken off the Node', { own: 'now', last: 'when-failed' }, node(), 'none'],
    ['removal already acted on', { own: 'now', last: '' }, node(), 'now'],
    ['never on the Node', { own: 'when-failed' }, node(), 'when-failed'],
    ['empty on the Node', { own: 'now' }, node(''), 'now'],
    ['empty on the Machine', { own: '' }, node(), 'none'],
    ['unknown on the Machine', { own: 'Now' }, node(), 'none'],
    ['unknown on the Node', { own: 'now', phase: 'Running' }, node('yes'), 'unknown'],
  ]) {
    t.equal(effectiveWish(machine(facts), onNode), wish, why);
  }
});

t.test('each value starts and stops preservation in its own phases', async (t) => {
  const stop = (cause, removeAnnotations = false) => ({ action: 'stop', cause, removeAnnotations, keepExpiry: false });
  const preserve = (automatic) => ({ action: 'preserve', automatic });
  for (const [facts, step] of [
    [{ expiry: 5 }, stop('released')],
    [{ own: 'false', expiry: 5 }, stop('released')],
    [{ own: 'false', expiry: -1 }, stop('expired')],
    [{ own: 'now', phase: 'Running' }, preserve(false)],
    [{ own: 'now', phase: 'Pending' }, preserve(false)],
    [{ own: 'now', expiry: 5 }, preserve(false)],
    [{ own: 'when-failed' }, preserve(false)],
    [{ own: 'when-failed', phase: 'Unknown' }, stop('recovered')],
    [{ own: 'when-failed', phase: 'Running', expiry: 5 }, stop('recovered')],
    [{ own: 'auto-preserved' }, preserve(true)],
    [{ own: 'auto-preserved', phase: 'Running' }, stop('recovered', true)],
    ...['now', 'when-failed', 'auto-preserved'].map((own) => [{ own, expiry: 0 }, stop('expired', true)]),
  ]) {
    t.strictSame(decidePreservation(machine(facts), node(), now), step, JSON.stringify(facts));
  }
});

t.test('only a failed machine of a set keeps its elapsed expiry, with or without its annotation', async (t) => {
  const keeps = (facts) => decidePreservation(machine({ expiry: -1, ...facts }), node(), now).keepExpiry;
  t.equal(keeps({ inSet: true, own: 'auto-preserved' }), true);
  t.equal(keeps({ inSet: true }), true);
  t.equal(keeps({ inSet: true, own: 'now', phase: 'Running' }), false);
  t.equal(keeps({ own: 'now' }), false);
});

t.test('a mistyped value never costs a failed machine its protection', async (t) => {
  const action = (facts, onNode) => decidePreservation(machine(facts), node(onNode), now).action;
  t.equal(action({ own: 'nwo', expiry: 5 }), 'preserve', 'on a preserved Machine');
  t.equal(action({ last: 'now', expiry: 5 }, 'nwo'), 'preserve', "on a preserved machine's Node");
  t.equal(action({ own: 'when-failed' }, 'nwo'), 'preserve', "the Machine's own value still starts it");
  t.equal(verdictOnFailed(machine({ own: 'when-failed' }), node('nwo'), now), 'starting');
  t.same(plan(1, [machine()], { nodes: { m: node('nwo') } }).preserve, ['m'], 'and so does the set');
  t.equal(action({}, 'nwo'), 'stop', 'but it starts nothing itself');
  t.equal(action({ expiry: -1 }, 'nwo'), 'stop', 'and does not outlast the expiry');
});

t.test('a term is rounded up to a whole second', async (t) => {
  t.equal(expiryAfter(now + 1, 5000), now + 6000);
  t.equal(expiryAfter(now, 5000), now + 5000);
});

t.test('a set deletes a failed machine only when it is sure that nobody wants it kept', async (t) => {
  for (const [facts, summary, verdict] of [
    [{ expiry: 1 }, node(), 'preserved'],
    [{ own: 'now', expiry: 0 }, 'unreadable', 'delete'],
    [{ own: 'when-failed' }, undefined, 'starting'],
    [{ own: 'auto-preserved' }, node(), 'starting'],
    [{}, node('now'), 'starting'],
    [{}, 'unreadable', 'unsure'],
    [{ own: 'now' }, node('false'), 'delete'],
    [{ own: 'now', last: 'now' }, node(), 'delete'],
    [{}, undefined, 'delete'],
  ]) {
    t.equal(verdictOnFailed(machine(facts), summary, now), verdict, JSON.stringify(facts));
  }
});

t.test('free slots go to the newest failed machines that nobody has a wish for', async (t) => {
  const machines = [
    machine({ name: 'old', age: 90 }),
    machine({ name: 'newer', age: 50 }),
    machine({ name: 'newest', age: 40 }),
    machine({ name: 'running', age: 1, phase: 'Running' }),
    machine({ name: 'expired', age: 1, expiry: -1 }),
    machine({ name: 'deleting', age: 1, deleting: true, own: 'auto-preserved' }),
    machine({ name: 'manual', age: 1, own: 'now', expiry: 9 }),
    ...['refused', 'unreadable', 'named'].map((name) => machine({ name, age: 1 })),
  ];
  const context = { nodes: { refused: node('false'), unreadable: 'unreadable' }, leaving: ['named'] };
  t.same(plan(2, machines, context), { release: [], preserve: ['newest', 'newer'] });
  t.same(plan(0, machines, context), { release: [], preserve: [] });
  const holder = machine({ name: 'holder', age: 500, own: 'auto-preserved', expiry: 9 });
  t.same(plan(1, [...machines, holder], context), { release: [], preserve: [] }, 'and nobody is displaced');
});

t.test('a lowered limit releases the oldest machines, then by expiry, then by name', async (t) => {
  const held = (name, age, expiry) => machine({ name, age, expiry, own: 'auto-preserved' });
  const machines = [
    held('e', 5, 1),
    held('d', 50),
    held('c', 50, 8),
    held('b', 50, 8),
    held('z', 50, 2),
    held('a', 99, 60),
  ];
  t.same(plan(1, machines).release, ['a', 'z', 'b', 'c', 'd']);
  t.same(plan(5, machines).release, ['a']);
  t.equal(plan(-3, machines).release.length, 6);
});

t.test('an expired machine gives up its slot before any other machine pays for it', async (t) => {
  const expired = machine({ name: 'expired', age: 5, expiry: 0, own: 'auto-preserved' });
  const older = machine({ name: 'older', age: 50, expiry: 9, own: 'auto-preserved' });
  t.same(plan(1, [expired, older]), { release: ['expired'], preserve: [] });
  t.same(plan(1, [expired, machine({ name: 'next' })]), { release: ['expired'], preserve: ['next'] });
});

t.test("a machine that was just picked is kept, even if its Node's annotation has only just gone", async (t) => {
  const picked = machine({ last: 'false' });
  markAutoPreserved(picked);
  t.equal(verdictOnFailed(picked, node(), now), 'starting');
});

t.test('carrying out a plan meets the limit and leaves nothing for a second plan', async (t) => {
  const maybe = (...values) => fc.constantFrom(undefined, ...values);
  const facts = fc.record({
    own: maybe('now', 'when-failed', 'auto-preserved', 'auto-preserved', 'false', 'typo'),
    last: maybe('', 'now'),
    phase: fc.constantFrom('Failed', 'Failed', 'Running'),
    expiry: maybe(undefined, -1, 0, 5, 9),
    age: fc.integer({ min: 1, max: 3 }),
    deleting: maybe(undefined, true),
    summary: maybe('unreadable', node(), node('false'), node('now'), node('typo')),
  });
  const property = fc.property(fc.array(facts, { maxLength: 8 }), fc.nat(3), (all, limit) => {
    const machines = all.map((each, index) => machine({ ...each, name: `${index}` }));
    const context = { nodes: all.map(({ summary }) => summary) };
    const first = plan(limit, machines, context);
    for (const name of first.release) unmarkAutoPreserved(machines[name]);
    for (const name of first.preserve) markAutoPreserved(machines[name]);
    const second = plan(limit, machines, context);
    const picksAreKept = first.preserve.every(
      (name) => verdictOnFailed(machines[name], context.nodes[name], now) === 'starting',
    );
    const isStable = second.release.length + second.preserve.length === 0;
    return machines.filter(isAutoPreserved).length <= limit && isStable && picksAreKept;
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 2000 }));
});

t.test('scale-down takes ordinary machines, then automatic, then requested ones, by expiry', async (t) => {
  const machines = [
    machine({ name: 'manual-late', own: 'now', expiry: 9 }),
    machine({ name: 'manual-soon', last: 'when-failed', expiry: 1 }),
    machine({ name: 'auto-late', own: 'auto-preserved', expiry: 8, age: 900 }),
    machine({ name: 'auto-soon', own: 'auto-preserved', expiry: 7 }),
    machine({ name: 'plain', phase: 'Running' }),
    machine({ name: 'expired', own: 'now', expiry: -1 }),
  ];
  const order = names(machines.toSorted((a, b) => compareByPreservation(a, b, now)));
  t.same(order, ['plain', 'expired', 'auto-soon', 'auto-late', 'manual-soon', 'manual-late']);
  t.equal(compareByPreservation(machine({ expiry: 5 }), machine({ expiry: 5 }), now), 0);
});

t.test('a machine that is or is about to be preserved is not reported as failed', async (t) => {
  t.equal(isKeptForInspection(machine({ expiry: -1 }), undefined), true);
  t.equal(isKeptForInspection(machine(), node('when-failed')), true);
  t.equal(isKeptForInspection(machine({ own: 'auto-preserved' }), 'unreadable'), true);
  t.equal(isKeptForInspection(machine(), node()), false);
  t.equal(isKeptForInspection(machine({ own: 'now', expiry: 5, phase: 'CrashLoopBackOff' }), node()), false);
});
