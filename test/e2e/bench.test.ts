/** The benchmark itself is too long for CI, so this keeps the fleet that it drives in working order. */
import t from 'tap';
import { createFleet, measured } from '../bench/fleet.ts';
import { onSandbox } from '../bench/sandboxed.ts';

await t.test("the benchmark's fleet counts its machines, and gives up at once on more than the cap", (t) =>
  onSandbox({ flags: ['--max-machines=3'] }, async (sandbox) => {
    const fleet = await createFleet(sandbox, { deployments: 2 });
    const up = await measured(sandbox, () => fleet.up(2));
    t.equal(up.machinesMade, 2);
    await t.rejects(fleet.checkNothingLeaked(), /2 VMs/);
    await t.rejects(fleet.up(4), /4 machines cannot come up: .*--max-machines/);
    await fleet.down();
    await t.resolves(fleet.checkNothingLeaked());
  }),
);
