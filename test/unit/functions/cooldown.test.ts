import t from 'tap';
import { Cooldown } from '../../../functions/runtime/cooldown.ts';

function after(kind, objects, listMs) {
  const cooldown = new Cooldown({ kind, scope: 'shoot' });
  cooldown.listed(objects, listMs);
  return cooldown;
}

t.test('a key rests only after a costly list', async (t) => {
  for (const [name, kind, objects, expected] of [
    ['a small set', 'MachineSet', 149, 0],
    ['a large one', 'MachineSet', 1000, 1500],
    ['a huge one', 'MachineSet', 50_000, 10_000],
    ['a sweep', 'OrphanVms', 20, 15_000],
    ['a machine, whatever it lists', 'Machine', 1000, 0],
  ]) {
    t.equal(after(kind, objects, 500).ms, expected, name);
  }
});

t.test("an owner lets its children's passes finish, for longer if its lists were slow", async (t) => {
  for (const [kind, listMs, expected] of [
    ['MachineDeployment', 5, { group: 'MachineSet/shoot', ms: 1000 }],
    ['MachineSet', 5, { group: 'Machine/shoot', ms: 1000 }],
    ['MachineSet', 500, { group: 'Machine/shoot', ms: 6000 }],
    ['MachineSet', 5000, { group: 'Machine/shoot', ms: 10_000 }],
    ['MachineClass', 0, { group: 'Machine/shoot', ms: 10_000 }],
    ['Machine', 500, undefined],
  ]) {
    t.same(after(kind, 10, listMs).coalescing, expected, `${kind} after ${listMs} ms`);
  }
});
