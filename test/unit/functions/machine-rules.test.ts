import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import t from 'tap';
import { tokenIdOf } from '../../../functions/machine/create/bootstrap-token.ts';
import { fillUserData, needsToken } from '../../../functions/machine/create/user-data.ts';
import { describeStep, markedStep } from '../../../functions/machine/delete/markers.ts';
import { blockageBy } from '../../../functions/machine/health/meltdown-line.ts';
import { nextReason } from '../../../functions/machine/node/in-place.ts';
import { applyTemplate } from '../../../functions/machine/node/template.ts';
import { report } from '../../../functions/machine/status.ts';
import { creationTimeout } from '../../../functions/machine/timeouts.ts';
import { Cloud } from '../../../functions/runtime/cloud/cloud.ts';
import { failed, soonest, waiting } from '../../../functions/runtime/outcome.ts';
import { defaultSettings } from '../../../functions/runtime/settings.ts';
import { minute } from '../../../kube/kinds/duration.ts';
import { Annotation, Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { attemptOf } from '../../../kube/rules/create-attempt.ts';
import { conditionOf, setCondition } from '../../../kube/rules/node-conditions.ts';
import { ailmentOf } from '../../../kube/rules/node-health.ts';
import { DriverError } from '../../../providers/errors.ts';
import { aMachine, aMachineClass, aNode } from '../../support/builders.ts';

t.test('a token id comes from the end of the name, however short that is', async (t) => {
  t.same(['foo-machine', 'abcde', 'abc', 'a'].map(tokenIdOf), ['636869', '616263', '303061', '303030']);
});

t.test('placeholders are filled in their plain form, or else in their encoded one', async (t) => {
  for (const [text, filled] of [
    ['<<BOOTSTRAP_TOKEN>> <<MACHINE_NAME>> <<BOOTSTRAP_TOKEN>>', 'id.$& m id.$&'],
    ['%3C%3CBOOTSTRAP_TOKEN%3E%3E <<MACHINE_NAME>>', 'id.%24%26 m'],
    ['<<MACHINE_NAME>> %3C%3CMACHINE_NAME%3E%3E', 'm %3C%3CMACHINE_NAME%3E%3E'],
    ['grüß dich', 'grüß dich'],
  ]) {
    t.equal(String(fillUserData(Buffer.from(text), 'm', 'id.$&')), filled);
    t.equal(needsToken(Buffer.from(text)), text.includes('TOKEN'));
  }
  const compressed = gzipSync('#!/bin/sh\n'.repeat(100));
  t.same(fillUserData(compressed, 'm', 'token'), compressed);
});

t.test('the creation timeout is the annotation if that parses, else the field, else the flag', async (t) => {
  const timeoutOf = (annotation, field) => {
    const metadata = { annotations: { [Annotation.effectiveCreationTimeout]: annotation } };
    return creationTimeout(aMachine('m', { metadata, spec: { creationTimeout: field } }), defaultSettings) / minute;
  };
  t.same([timeoutOf('1m', '2m'), timeoutOf('soon', '2m'), timeoutOf()], [1, 2, 20]);
});

t.test('a Node is healthy when it is ready and every bad condition is false', async (t) => {
  for (const [statuses, nodeConditions, healthy] of [
    [{ Ready: 'True', DiskPressure: 'False', MemoryPressure: 'True' }, undefined, true],
    [{ DiskPressure: 'False' }, undefined, false],
    [{ Ready: 'Unknown' }, undefined, false],
    [{ Ready: 'True', KernelDeadlock: 'Unknown' }, undefined, false],
    [{ Ready: 'True', DiskPressure: 'True' }, 'Smoke', true],
    [{ Ready: 'True', DiskPressure: 'True' }, '', true],
    [{ Ready: 'True', Smoke: 'True' }, 'Fire, Smoke', false],
    [{ Ready: 'True', Smoke: 'True' }, 'smoke', true],
  ]) {
    const conditions = Object.entries(statuses).map(([type, status]) => ({ type, status }));
    const ailment = ailmentOf(conditions, aMachine('m', { spec: { nodeConditions } }), defaultSettings.nodeConditions);
    t.equal(ailment === undefined, healthy, JSON.stringify([statuses, nodeConditions]));
  }
});

t.test("a Node condition's transition time moves with its status or reason, and not with its message", async (t) => {
  const node = aNode('n');
  const times = [
    { status: 'True', reason: 'A', message: 'first' },
    { status: 'True', reason: 'A', message: 'second' },
    { status: 'True', reason: 'B', message: 'second' },
    { status: 'False', reason: 'B', message: 'second' },
  ].map((condition, minutes) => {
    setCondition(node, { type: 'Ours', ...condition }, minutes * minute);
    return Date.parse(conditionOf(node, 'Ours').lastTransitionTime) / minute;
  });
  t.same(times, [0, 0, 2, 3]);
});

t.test('which members keep the meltdown gate shut', async (t) => {
  const blocks = (phase, preserveExpiryTime?, deletionTimestamp?) =>
    blockageBy(
      aMachine('m', { metadata: { deletionTimestamp }, status: { currentStatus: { phase, preserveExpiryTime } } }),
    ) !== undefined;
  const time = '2030-01-01T00:00:00Z';
  for (const phase of ['Running', 'Unknown', 'InPlaceUpdateFailed']) {
    t.same([blocks(phase), blocks(phase, time, time)], [false, true], phase);
  }
  for (const phase of [
    undefined,
    'Pending',
    'CrashLoopBackOff',
    'Available',
    'Failed',
    'InPlaceUpdating',
    'InPlaceUpdateSuccessful',
  ]) {
    t.same([blocks(phase), blocks(phase, time)], [true, false], String(phase));
  }
  t.ok(blocks('Terminating', time));
});

t.test('a preservation outlasts every change of phase but the last', async (t) => {
  const preserveExpiryTime = '2030-01-01T00:00:00Z';
  const machine = aMachine('m', { status: { currentStatus: { preserveExpiryTime } } });
  const operation = { type: 'Create', state: 'Failed', description: '' };
  for (const phase of ['CrashLoopBackOff', 'Pending', 'InPlaceUpdating', 'Failed', 'Terminating']) {
    report(phase, operation, 0)(machine);
    t.equal(machine.status.currentStatus.preserveExpiryTime, phase === 'Terminating' ? undefined : preserveExpiryTime);
  }
});

t.test('a marker at the end wins, else the earliest step, and free text cannot bring one in', async (t) => {
  t.equal(markedStep('Initiate node drain failed. Initiate VM deletion'), 'deleteVm');
  t.equal(markedStep('Initiate VM deletion, after Initiate node drain.'), 'drain');
  t.equal(markedStep('initiate vm deletion'), undefined);
  const description = describeStep('Initiate node drain and Remove node finalizers', 'deleteVm');
  t.equal(markedStep(`${description} (as upstream reads it)`), 'deleteVm');
});

t.test('the reason of an in-place update advances by the labels', async (t) => {
  const [candidate, selected] = [{ [Label.candidateForUpdate]: '' }, { [Label.selectedForUpdate]: '' }];
  const result = (value) => ({ ...candidate, [Label.updateResult]: value });
  for (const [reason, labels, next] of [
    [undefined, selected, undefined],
    [undefined, result('successful'), 'CandidateForUpdate'],
    ['UpdateSuccessful', candidate, 'CandidateForUpdate'],
    ['UpdateSuccessful', result('successful'), undefined],
    ['CandidateForUpdate', { ...candidate, ...selected }, 'SelectedForUpdate'],
    ['SelectedForUpdate', result('successful'), undefined],
    ['DrainSuccessful', {}, 'ReadyForUpdate'],
    ['ReadyForUpdate', { [Label.updateResult]: 'failed' }, undefined],
    ['ReadyForUpdate', result('failed'), 'UpdateFailed'],
    ['UpdateFailed', result('successful'), 'UpdateSuccessful'],
  ]) {
    const conditions = reason ? [{ type: 'InPlaceUpdate', status: 'True', reason }] : [];
    t.equal(
      nextReason(aNode('n', { metadata: { labels }, status: { conditions } }), false),
      next,
      `${reason} → ${next}`,
    );
  }
});

t.test(
  'templates come and go without touching what is not theirs, and applying one twice changes nothing',
  async (t) => {
    const word = fc.constantFrom('a', 'b', 'c');
    const taint = fc.record(
      { key: word, value: word, effect: fc.constantFrom('NoSchedule', 'NoExecute') },
      { noNullPrototype: true },
    );
    const map = fc.dictionary(word, word, { noNullPrototype: true });
    const template = fc.record({
      metadata: fc.record({ labels: map, annotations: map }),
      spec: fc.record({ taints: fc.array(taint) }),
    });
    const own = [
      { key: 'own', effect: 'NoSchedule' },
      { key: 'a', effect: 'PreferNoSchedule' },
    ];
    const holds = (templates) => {
      const node = aNode('n', { metadata: { labels: { own: 'x' } }, spec: { taints: own } });
      for (const each of templates) {
        applyTemplate(node, each);
        const once = structuredClone(node);
        applyTemplate(node, each);
        assert.deepEqual(node, once);
        assert.deepEqual(node.metadata.labels, { own: 'x', ...each.metadata.labels });
        assert.deepEqual(node.spec.taints.slice(0, 2), own);
      }
      applyTemplate(node, undefined);
      assert.deepEqual([node.metadata.labels, node.spec.taints], [{ own: 'x' }, own]);
    };
    t.doesNotThrow(() => fc.assert(fc.property(fc.array(template), holds), { seed: 1 }));
  },
);

t.test("upstream's record is kept as it is, and a malformed one counts as empty", async (t) => {
  const template = { metadata: { labels: { a: 'b' } }, spec: {} };
  const upstream = '{"metadata":{"creationTimestamp":null,"labels":{"a":"b"}}}';
  for (const record of [
    upstream,
    '{',
    'null',
    '[1]',
    '{"metadata":7,"spec":{"taints":"x"}}',
    '{"spec":{"taints":[null]}}',
  ]) {
    const metadata = { labels: { a: 'b' }, annotations: { [Annotation.lastAppliedTemplate]: record } };
    const node = aNode('n', { metadata, spec: { taints: [{ key: 'own', effect: 'NoSchedule' }] } });
    applyTemplate(node, template);
    t.equal(
      node.metadata.annotations[Annotation.lastAppliedTemplate],
      record === upstream ? upstream : JSON.stringify(template),
    );
  }
});

t.test('a mangled note of a create attempt counts as none', async (t) => {
  for (const text of ['', 'null', '{"attempt":"1"}', '{"attempt":1,"startedAt":"yesterday"}']) {
    t.equal(
      attemptOf(aMachine('m', { metadata: { annotations: { [OwnAnnotation.createAttempt]: text } } })),
      undefined,
    );
  }
});

t.test("a failure's backoff does not postpone another concern of the same pass", async (t) => {
  t.match(soonest(0, [failed('retry', '', 5000), waiting('health-timeout', '', 9000)]), {
    kind: 'failed',
    deadline: 9000,
  });
});

function cloudOf(driver, pass = {}) {
  const traits = async () => ({ idempotentCreate: true, callDeadlineMs: 20, readLagMs: 0 });
  const ports = {
    clock: Date,
    deadline: Infinity,
    meter: { count() {}, observe() {} },
    confirm: async () => {},
    afterRead() {},
  };
  return new Cloud({ ...ports, drivers: async () => ({ traits, ...driver }), ...pass }, aMachineClass(), {});
}

t.test('a call ends at its deadline although the driver ignores its signal', async (t) => {
  let signal;
  const create = (request) => {
    ({ signal } = request);
    return new Promise(() => {});
  };
  await t.rejects(cloudOf({ create }).create(aMachine('m'), 'token'), { code: 'DeadlineExceeded', inDoubt: true });
  t.ok(signal.aborted);
});

t.test('nonsense is never taken for an answer', async (t) => {
  for (const answer of [undefined, {}, [null], [{ providerID: '', machineName: 'm' }]]) {
    await t.rejects(cloudOf({ list: async () => answer }).list(), { code: 'Internal' });
  }
  const machine = aMachine('m', { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } });
  const evidence = { kind: 'machine-deleted', machine };
  await t.rejects(cloudOf({ delete: async () => undefined }).delete(machine, evidence), { code: 'Internal' });
  await t.rejects(cloudOf({ traits: async () => ({ callDeadlineMs: Number.NaN }) }).list(), { code: 'Internal' });
  const traits = () => Promise.reject(new DriverError('NotFound', 'no such route'));
  await t.rejects(cloudOf({ traits }).delete(machine, evidence), { code: 'Internal' }, 'or for "no such VM"');
});
