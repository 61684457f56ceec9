import t from 'tap';
import { Cooldown } from '../../../functions/runtime/cooldown.ts';

const running = { kind: 'Machine', metadata: {}, status: { currentStatus: { phase: 'Running' } } };
const deleting = { ...running, metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } };

t.test('a key waits only after a costly list, or while its machines are busy', async (t) => {
  for (const [name, kind, { settled = 0, busy = 0, created = 0 }, expected] of [
    ['a small set at rest', 'MachineSet', { settled: 100 }, 0],
    ['a large one', 'MachineSet', { settled: 150 }, 2000],
    ['a step of a rollout', 'MachineSet', { settled: 90, busy: 4, created: 6 }, 280],
    ['a larger step', 'MachineSet', { created: 24 }, 400],
    ['a burst', 'MachineSet', { created: 25 }, 2000],
    ["a deployment beside that step's machines", 'MachineDeployment', { settled: 90, busy: 10 }, 0],
    ['a sweep', 'OrphanVms', { settled: 20 }, 15_000],
    ['a machine, whatever it lists', 'Machine', { settled: 1000, busy: 100 }, 0],
  ]) {
    const cooldown = new Cooldown(kind);
    for (const machine of [...Array(settled).fill(running), ...Array(busy).fill(deleting)]) cooldown.listed(machine);
    for (const machine of Array(created).fill(running)) cooldown.createdOrDeleted(machine);
    cooldown.listTook(500);
    t.equal(cooldown.ms, expected, name);
  }
});
