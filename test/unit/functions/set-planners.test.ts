import fc from 'fast-check';
import t from 'tap';
import { freeNames, raiseCounter } from '../../../functions/machine-set/names.ts';
import { planCreations, planRemovals } from '../../../functions/machine-set/plan.ts';
import { inScaleDownOrder } from '../../../functions/machine-set/scale-down-order.ts';
import { Annotation, Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { pendingReplacementsOf, setPendingReplacements } from '../../../kube/rules/pending-replacements.ts';
import { sameRevision, setNameFor, templateHash } from '../../../kube/rules/template.ts';
import { aMachine, aMachineDeployment, aMachineSet, merged, ownedBy, stored } from '../../support/builders.ts';
import { holds } from '../../support/properties.ts';

const now = Date.parse('2026-01-01T12:00:00Z');
const at = (time) => `2026-01-01T${time}:00Z`;
const nameOf = (slot) => slot.machine ?? slot.metadata.name;

function machine(name, { phase = 'Running', created = '10:00', expiry, labels, operation, ...annotations } = {}) {
  const metadata = { creationTimestamp: at(created), labels, annotations };
  const currentStatus = { phase, preserveExpiryTime: expiry && at(expiry) };
  return stored(aMachine(name, { metadata, status: { currentStatus, lastOperation: { type: operation } } }));
}

t.test('scale-down goes by preservation, priority, mark, phase, age and name', async (t) => {
  const { priority, markedForDeletion: marked, preserve } = Annotation;
  const { replaces } = OwnAnnotation;
  const expected = [
    machine('replaces-named', { [replaces]: 'named' }),
    machine('negative', { [priority]: '-1' }),
    machine('marked-early', { [priority]: '1', [marked]: at('11:00') }),
    machine('marked-late', { [priority]: '1', [marked]: at('11:30'), phase: 'Pending' }),
    machine('marked-badly', { [priority]: '1', [marked]: 'noon', phase: 'Failed' }),
    machine('given-up', { phase: 'Failed', operation: 'Create', expiry: '20:00', [priority]: '1', created: '11:00' }),
    { machine: 'pending', holdUntil: now, priority: 3 },
    machine('young-replacement', { [replaces]: 'x', phase: 'Pending', created: '11:56' }),
    machine('updating', { phase: 'InPlaceUpdating', created: '09:00' }),
    machine('no-phase', { phase: '' }),
    machine('expired', { phase: 'Failed', expiry: '12:00' }),
    machine('crashing', { phase: 'CrashLoopBackOff', [priority]: 'high' }),
    machine('unknown', { phase: 'Unknown' }),
    machine('aged-replacement', { [replaces]: 'x', phase: 'Pending', created: '11:55' }),
    machine('available', { phase: 'Available' }),
    machine('running-replacement', { [replaces]: 'x', created: '11:59' }),
    machine('z-older', { created: '09:00' }),
    machine('a'),
    machine('b'),
    machine('precious', { [priority]: '10', phase: 'Failed' }),
    machine('automatic', { expiry: '20:00', [preserve]: 'auto-preserved' }),
    machine('requested-short', { expiry: '13:00' }),
    machine('requested-long', { expiry: '14:00', [priority]: '1' }),
  ];
  const shuffled = fc.shuffledSubarray(expected, { minLength: expected.length });
  holds(
    t,
    [shuffled],
    (slots) =>
      String(
        inScaleDownOrder(slots, setOf(1, { annotations: { [OwnAnnotation.appliedRemovals]: 'named' } }), now).map(
          nameOf,
        ),
      ) === String(expected.map(nameOf)),
    200,
  );
});

function setOf(replicas, metadata) {
  const ownerReferences = ownedBy(stored(aMachineDeployment('web')));
  return stored(aMachineSet('web', { metadata: { ownerReferences, ...metadata }, spec: { replicas } }));
}
const plan = (set, machines) =>
  planRemovals({ set, machines, now, hold: 90_000, isSpared: ({ metadata }) => metadata.name === 'spared' });

t.test('a set deletes what is due, failed or surplus, and keeps the slots of failed machines', async (t) => {
  const [a, b] = [machine('a'), machine('b')];
  const stuck = machine('stuck', { phase: 'Failed', operation: 'Create' });
  const held = { annotations: { [OwnAnnotation.pendingReplacements]: `old~${at('12:01')}~3` } };
  const naming = (name) => ({ [OwnAnnotation.appliedRemovals]: name });
  const arriving = machine('arriving', { labels: { [Label.updateResult]: 'successful' } });
  for (const [name, set, machines, removals, pending] of [
    ['a failed join is held', setOf(2), [a, stuck], ['stuck: failed'], ['stuck+90']],
    ['but not without a deployment', setOf(2, { ownerReferences: [] }), [a, stuck], ['stuck: failed'], ['stuck+0']],
    [
      'nor after ill health',
      setOf(1),
      [machine('ill', { phase: 'Failed', operation: 'HealthCheck' })],
      ['ill: failed'],
      ['ill+0'],
    ],
    ['a surplus failure leaves no slot', setOf(1), [a, stuck], ['stuck: surplus'], []],
    ['a spared one stays', setOf(1), [machine('spared', { phase: 'Failed' })], [], []],
    ['a due machine is the surplus', setOf(1, { annotations: naming('b') }), [a, b], ['b: named'], []],
    ['a pending replacement absorbs a decrement', setOf(2, held), [a, b], [], []],
    ['a pending replacement stays while it fits', setOf(3, held), [a, b], [], ['old+60']],
    ['a named one is erased', setOf(3, { annotations: { ...held.annotations, ...naming('old') } }), [a], [], []],
    ['so is one that was refilled', setOf(3, held), [machine('new', { [OwnAnnotation.replaces]: 'old' })], [], []],
    ['and one whose machine recovered', setOf(3, held), [machine('old')], [], []],
    ['a machine in transit is no surplus', setOf(1), [a, arriving], [], []],
    ['a terminating one does not count', setOf(1), [a, machine('going', { phase: 'Terminating' })], [], []],
  ]) {
    const planned = plan(set, machines);
    t.same(
      planned.removals.map(({ machine, cause }) => `${nameOf(machine)}: ${cause}`),
      removals,
      name,
    );
    t.same(
      planned.pending.map(({ machine, holdUntil }) => `${machine}+${(holdUntil - now) / 1000}`),
      pending,
      name,
    );
  }
});

t.test('after its plans a set has exactly its size in slots, and planning again changes nothing', async (t) => {
  const traits = fc.record({
    phase: fc.constantFrom('', 'Pending', 'Running', 'Unknown', 'Failed', 'Terminating'),
    operation: fc.constantFrom('Create', 'HealthCheck'),
    [Annotation.priority]: fc.constantFrom('1', '3', '5'),
  });
  holds(
    t,
    [fc.nat(8), fc.array(traits, { maxLength: 10 }), fc.nat(12)],
    (size, all, named) => {
      const set = setOf(size, { annotations: { [OwnAnnotation.appliedRemovals]: `m${named}` } });
      const machines = all.map((each, index) => machine(`m${index}`, each));
      const { removals, pending } = plan(set, machines);
      setPendingReplacements(set, pending);
      const left = machines.filter((each) => !removals.some(({ machine }) => machine === each));
      const { additions, refills, held } = planCreations(set, left, now);
      const counted = left.filter(({ status }) => status.currentStatus.phase !== 'Terminating').length;
      const again = plan(set, left);
      return (
        counted + additions + refills.length + held.length === size &&
        again.removals.length === 0 &&
        again.pending.length === pending.length
      );
    },
    500,
  );
});

t.test('damaged pending replacements are ignored', async (t) => {
  const text = `a~${at('12:00')}~-2,b~soon~3,c~${at('12:00')},,~${at('12:00')}~3`;
  t.same(pendingReplacementsOf(setOf(1, { annotations: { [OwnAnnotation.pendingReplacements]: text } })), [
    { machine: 'a', holdUntil: now, priority: -2 },
  ]);
});

t.test('machine names fit a label, never repeat, and leave a gap open until a name beyond it is retired', async (t) => {
  const set = stored(aMachineSet('x'.repeat(70)));
  const names = freeNames(set, new Set(), 20_000);
  t.equal(new Set(names).size, names.length);
  t.ok(names.every((name) => /^x{58}[a-z0-9]{5}$/.test(name)));

  const taken = new Set([0, 1, 4, 5, 7].map((number) => names[number]));
  for (const [retired, lowestFree] of [
    [undefined, 2],
    [new Set([names[1]]), 2],
    [new Set([names[4]]), 6],
    [taken, 8],
  ]) {
    raiseCounter(set, taken, retired);
    t.same(freeNames(set, new Set(), 1), [names[lowestFree]]);
  }
});

t.test('only what cannot change on a live machine makes a new revision', async (t) => {
  const { template } = aMachineDeployment('web').spec;
  for (const [change, same] of [
    [
      { metadata: { labels: { [Label.templateHash]: '1', empty: '' }, creationTimestamp: null, annotations: {} } },
      true,
    ],
    [{ metadata: { misplaced: 'yes' }, spec: { providerID: '', class: { kind: 'Other' } } }, true],
    [{ spec: { drainTimeout: '1m', maxEvictRetries: 0, nodeTemplate: { metadata: { labels: { a: 'b' } } } } }, true],
    [{ metadata: { labels: { tier: 'a' } } }, false],
    [{ metadata: { annotations: { a: 'b' } } }, false],
    [{ metadata: { finalizers: ['example.com/a'] } }, false],
    [{ spec: { class: { name: 'large' } } }, false],
    [{ spec: { class: { apiGroup: 'example.com' } } }, false],
    [{ spec: { providerID: 'a' } }, false],
  ]) {
    const changed = merged(template, change);
    t.same(
      [sameRevision(template, changed), templateHash(template) === templateHash(changed)],
      [same, same],
      JSON.stringify(change),
    );
  }
  t.same([setNameFor('web', '1771132415'), setNameFor('web', '90')], ['web-5cc55', 'web-f4']);
});
