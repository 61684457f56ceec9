import t from 'tap';
import { checkNodeEvidence, checkVmEvidence, NoEvidence } from '../../../functions/runtime/evidence.ts';
import { aMachine, aNode, merged, stored } from '../../support/builders.ts';

const alive = stored(aMachine('m', { metadata: { labels: { node: 'n' } }, spec: { providerID: 'aws:///zone/i-1' } }));
const deleted = merged(alive, { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } });
const otherVm = { spec: { providerID: 'aws:///zone/i-2' } };
const ready = aNode('n', { spec: { providerID: 'aws:///region/I-1' } });
const silent = merged(ready, { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
const asked = (machine) => ({ kind: 'machine-deleted', machine });

for (const [name, check, victim, evidence, isEnough] of [
  ["a deleted Machine's VM", checkVmEvidence, deleted, asked(deleted), true],
  ["a living Machine's VM", checkVmEvidence, alive, asked(alive), false],
  ['another VM than that of the deleted Machine', checkVmEvidence, merged(deleted, otherVm), asked(deleted), false],
  ["a namesake's VM", checkVmEvidence, merged(deleted, { metadata: { uid: 'new' } }), asked(deleted), false],
  [
    'a new VM that is given up',
    checkVmEvidence,
    merged(alive, otherVm),
    { kind: 'just-created', machine: alive },
    true,
  ],
  ['a new VM that is recorded', checkVmEvidence, alive, { kind: 'just-created', machine: alive }, false],
  ['a stray with a silent Node', checkVmEvidence, alive, { kind: 'seen-twice', nodes: [silent] }, true],
  ['a duplicate with a Ready Node', checkVmEvidence, alive, { kind: 'duplicate', nodes: [silent, ready] }, false],
  ["a deleted Machine's Node", checkNodeEvidence, ready, asked(deleted), true],
  ['another Node', checkNodeEvidence, aNode('other'), asked(deleted), false],
  ['a silent Node whose VM is deleted', checkNodeEvidence, silent, { kind: 'vm-deleted' }, true],
  ['a Ready Node whose VM is said to be deleted', checkNodeEvidence, ready, { kind: 'vm-deleted' }, false],
]) {
  t.test(`${name} ${isEnough ? 'may go' : 'stays'}`, async (t) => {
    if (isEnough) t.doesNotThrow(() => check(victim, evidence));
    else t.throws(() => check(victim, evidence), NoEvidence);
  });
}
