import t from 'tap';
import { Finalizer, Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { hadJoined, isRestored } from '../../../kube/rules/machine-state.ts';
import { bestClaim, isNodeOf, shareVm } from '../../../kube/rules/node-claims.ts';
import { isTargetSuspect, sharedFailures } from '../../../kube/rules/node-outages.ts';
import { aMachine, aMachineSet, aNode, merged, ownedBy, stored } from '../../support/builders.ts';

const at = (minute) => `2026-01-01T00:0${minute}:00Z`;
const machine = (name, overrides) =>
  stored(
    aMachine(
      name,
      merged(
        {
          metadata: { uid: name, labels: { node: name }, creationTimestamp: at(5) },
          spec: { providerID: `x:///r/${name}` },
        },
        overrides,
      ),
    ),
  );
const inPhase = (phase, type = 'HealthCheck', state = 'Successful') => ({
  status: { currentStatus: { phase }, lastOperation: { type, state } },
});
const node = (name, ready = 'True', overrides = {}) =>
  stored(
    aNode(
      name,
      merged(
        { spec: { providerID: `x:///zone/${name}` }, status: { conditions: [{ type: 'Ready', status: ready }] } },
        overrides,
      ),
    ),
  );
const byName = (...nodes) => new Map(nodes.map((each) => [each.metadata.name, each]));
const annotated = (key, value) => ({ metadata: { annotations: { [key]: value } } });
const attempt = (note) => annotated(OwnAnnotation.createAttempt, JSON.stringify({ attempt: 1, ...note }));

t.test('whether a machine is restored, and had joined, is told from the Machine alone', async (t) => {
  for (const [what, overrides, restored, joined] of [
    ['new', { spec: { providerID: undefined } }, false, false],
    ['with a VM and nothing else', {}, true, true],
    ['with its own create call', attempt({ startedAt: at(4), uid: 'm' }), false, false],
    ["with its predecessor's", attempt({ startedAt: at(6), uid: 'old' }), true, true],
    ['with a call that has no UID, made after it', attempt({ startedAt: at(5) }), false, false],
    ['with one made before it', attempt({ startedAt: at(4) }), true, true],
    ['marked', merged(inPhase('CrashLoopBackOff'), annotated(OwnAnnotation.restored, 'm')), true, true],
    ["with another's mark", merged(inPhase('Pending'), annotated(OwnAnnotation.restored, 'old')), false, false],
    ['running', inPhase('Running'), false, true],
    ['without a target', inPhase('Available', 'Create'), false, false],
    ['failed for ill health', inPhase('Failed', 'HealthCheck', 'Failed'), false, true],
    ['failed to join', inPhase('Failed', 'Create', 'Failed'), false, false],
    ['deleted before it joined', inPhase('Terminating', 'Delete'), false, false],
    [
      'deleted after',
      merged(inPhase('Terminating', 'Delete'), { status: { conditions: [{ type: 'Ready' }] } }),
      false,
      true,
    ],
  ]) {
    t.same([isRestored(machine('m', overrides)), hadJoined(machine('m', overrides))], [restored, joined], what);
  }
});

t.test('a Node is told by its instance, and a VM by its provider and instance', async (t) => {
  const running = machine('m', inPhase('Running'));
  const [other, ours] = [{ spec: { providerID: 'x:///zone/other' } }, { metadata: { finalizers: [Finalizer.node] } }];
  t.ok(isNodeOf(running, node('m', 'True', { spec: { providerID: 'X:///ZONE/M' } })));
  t.notOk(isNodeOf(running, node('m', 'True', other)));
  t.ok(isNodeOf(running, node('m', 'True', merged(other, ours))));
  t.notOk(isNodeOf(running, node('ip-1', 'True', merged(other, ours))));
  const withoutVm = machine('m', { spec: { providerID: undefined } });
  t.same(
    [4, 6].map((minute) => isNodeOf(withoutVm, node('m', 'True', { metadata: { creationTimestamp: at(minute) } }))),
    [false, true],
  );
  t.same(
    ['X:///other/M', 'y:///r/m', undefined].map((providerID) =>
      shareVm(running, machine('n', { spec: { providerID } })),
    ),
    [true, false, false],
  );
  t.notOk(shareVm(withoutVm, withoutVm));
});

t.test("the tags outrank the Node's label, which outranks age", async (t) => {
  const machines = ['tagged', 'labelled', 'old'].map((name) =>
    machine(name, { metadata: { creationTimestamp: at(name === 'old' ? 1 : 5) } }),
  );
  const labelled = node('n', 'True', { metadata: { labels: { [Label.machineName]: 'labelled' } } });
  const winners = [['tagged', labelled], ['nobody', labelled], []].map(
    (evidence) => bestClaim(machines, ...evidence).metadata.name,
  );
  t.same(winners, ['tagged', 'labelled', 'old']);
});

t.test('a target is suspect when it has no Node of two or more machines that had joined', async (t) => {
  const [a, b] = ['a', 'b'].map((name) => machine(name, inPhase('Running')));
  const pending = machine('p', inPhase('Pending', 'Create', 'Processing'));
  const released = machine('r', merged(inPhase('Running'), { metadata: { deletionTimestamp: at(6) } }));
  t.ok(isTargetSuspect([a, b, pending], byName(node('p'))));
  t.notOk(isTargetSuspect([a, b], byName(node('b', 'Unknown'))));
  t.notOk(isTargetSuspect([a, pending, released], byName()));
});

t.test('a shared failure takes two or more, and more than half, of a group', async (t) => {
  const deployment = stored({ apiVersion: 'v1', kind: 'MachineDeployment', metadata: { name: 'web' } });
  const sets = ['old', 'new'].map((name) =>
    stored(aMachineSet(name, { metadata: { ownerReferences: ownedBy(deployment) } })),
  );
  const inSet = (index) => ({ metadata: { ownerReferences: ownedBy(sets[index]) } });
  const inZone = { metadata: { labels: { [Label.zone]: 'z' } } };
  const groups = (...members) => {
    const machines = members.map(([, overrides], index) => machine(`m${index}`, merged(inPhase('Running'), overrides)));
    const nodes = members.flatMap(([ready, , overrides], index) =>
      ready ? [node(`m${index}`, ready, overrides)] : [],
    );
    return sharedFailures({ machines, sets, classes: [], nodes: byName(...nodes) }).map(({ group }) => group);
  };
  t.same(groups(['Unknown'], [undefined], ['True']), ['the cluster']);
  t.same(groups(['Unknown'], ['False'], ['False']), []);
  t.same(groups(['Unknown'], ['Unknown', inPhase('Failed')], ['Unknown', inPhase('Pending')]), []);
  t.same(groups(['Unknown', inSet(0)], ['Unknown', inSet(1)], ['True'], ['True']), ['deployment web']);
  t.same(groups(['Unknown', {}, inZone], ['Unknown', {}, inZone], ['True'], ['True']), ['zone z']);
});
