import t from 'tap';
import { second } from '../../kube/kinds/duration.ts';
import { MachineDeployments } from '../../kube/kinds/resources.ts';
import { phaseOf } from '../../kube/rules/machine-state.ts';
import { createWorld } from '../simulation/world.ts';
import { aMachineClass, aMachineDeployment, aSecret } from '../support/builders.ts';

t.setTimeout(600_000);

t.test(
  'when 500 creates keep failing, calls slow down, deletes pass, and recovery is prompt',
  { timeout: 600_000 },
  async (t) => {
    const world = createWorld();
    const running = () => world.machines().filter((machine) => phaseOf(machine) === 'Running');
    world.add(aSecret(), aMachineClass(), aMachineDeployment('old', { spec: { replicas: 3 } }));
    await world.until(() => running().length === 3);
    // Lists that take time make a set's machines share its passes, as they do on a real API server.
    world.wire.latency = ({ verb }) => (verb === 'list' ? second / 2 : 0);
    world.cloud.always('create', 'Unavailable');
    world.add(aMachineDeployment('new', { spec: { replicas: 500 } }));
    const callsIn = async (span) =>
      (await world.run(span)).writes.filter(({ system, verb }) => system === 'cloud' && verb === 'create').length;

    const atFirst = await callsIn({ minutes: 1 });
    await world.run({ minutes: 1 });
    const later = await callsIn({ minutes: 1 });
    t.ok(later > 0 && later < atFirst / 3, `${atFirst} calls in the first minute, ${later} in the third`);
    await world.run({ minutes: 3 });
    const atLast = await callsIn({ minutes: 1 });
    t.ok(atLast > 0 && atLast <= 500, `${atLast} in the seventh, which is no more than one for each machine`);

    world.edit(MachineDeployments, 'old', { spec: { replicas: 0 } });
    await world.run({ seconds: 10 });
    t.same(world.cloud.liveVms, []);

    world.cloud.always('create', 'OK');
    await world.run({ seconds: 75 });
    t.same([running().length, world.cloud.liveVms.length], [500, 500]);
  },
);
