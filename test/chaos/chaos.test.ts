import t from 'tap';
import { faults } from './faults.ts';
import { judge } from './ledger.ts';
import { runChaos } from './run.ts';

t.test('the judge objects to each broken promise, and to nothing else', async (t) => {
  const vm = (machine, born, died?) => ({
    machine,
    createdAt: new Date(born).toISOString(),
    deletedAt: died && new Date(died).toISOString(),
  });
  // From 100 on, `old` may be replaced, with one VM to spare. A Node takes 10 to join.
  const limits = [{ from: 100, fewest: 2, most: 3 }];
  const keptUntil = (machine) => (machine === 'old' ? 150 : Infinity);
  const account = { from: 100, to: 900, made: 1, deleted: 1, limits, keptUntil };
  const verdict = (...vms) => judge([vm('bystander', 0), ...vms], account, 10).join('; ');

  t.equal(verdict(vm('old', 0, 300), vm('new', 200)), '');
  t.match(verdict(vm('old', 0, 300), vm('bystander', 200)), /^bystander got a second VM at [\d:.]+$/);
  t.match(verdict(vm('old', 0, 140), vm('new', 110)), /^the VM of old was still needed[^;]+$/);
  t.match(verdict(vm('old', 0, 205), vm('new', 200)), /^1 VMs served at [\d:.]+, and 2 had to$/);
  t.match(verdict(vm('old', 0, 300), vm('new', 200), vm('more', 250)), /^2 VMs were made instead of 1; 4 VMs lived/);
  t.equal(verdict(vm('old', 0), vm('new', 200)), '0 VMs were deleted instead of 1');
});

t.test('a small pool goes through every stage and every fault with no promise broken', async (t) => {
  const report = (line) => t.comment(line);
  const flags = ['--poll-period=500ms'];
  // With this seed the longest faults overlap, and a worker freezes while its create calls are not idempotent.
  const { violations, struck } = await runChaos(t, { seed: 523, machines: 4, workers: 2, steps: 2, flags, report });
  t.same(violations, []);
  t.same(new Set(struck), new Set(Object.keys(faults)));
});
