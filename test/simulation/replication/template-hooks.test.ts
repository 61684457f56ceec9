import t from 'tap';
import { MachineSets, Machines } from '../../../kube/kinds/resources.ts';
import { hooksIn } from '../../../kube/rules/hook-annotations.ts';
import {
  annotate,
  classesOf,
  editWeb,
  isLive,
  liveNames,
  nameOf,
  rollTo,
  staysQuiet,
  web,
  withDeployment,
} from './scenes.ts';

const backup = 'pre-drain.hook.machine.sapcloud.io/backup';
const manual = 'pre-terminate.hook.machine.sapcloud.io/manual';
const inTemplate = (annotations, spec) => ({ template: { metadata: { annotations }, ...(spec && { spec }) } });
const hooks = (world) => world.machines().map(({ metadata }) => Object.keys(hooksIn(metadata.annotations)).sort());

t.test(
  'a hook in the template rolls nothing, and comes and goes on every machine that is not being deleted',
  async (t) => {
    const world = await withDeployment({ replicas: 3 });
    const [first, second] = liveNames(world);
    annotate(world, Machines, second, { [manual]: 'me' });
    editWeb(world, inTemplate({ [backup]: 'operator' }));
    await world.run({ minutes: 1 });
    t.same(hooks(world), [[backup], [backup, manual], [backup]]);

    world.delete(Machines, first);
    await world.run({ minutes: 1 });
    t.ok(
      hooks(world).every((keys) => keys.includes(backup)),
      'a new machine has it too',
    );
    editWeb(world, inTemplate(undefined));
    await world.run({ minutes: 1 });
    const held = world.machines().filter((_, index) => hooks(world)[index].length > 0);
    t.same(
      [held.map(nameOf), hooks(world).flat()],
      [
        [first, second],
        [backup, manual],
      ],
    );
    t.same([world.list(MachineSets).length, world.cloud.vms.length], [1, 4]);
    annotate(world, Machines, first, { [backup]: undefined });
    await staysQuiet(t, world);
  },
);

t.test('a hook that comes with a new class holds the very first old machine', async (t) => {
  const world = await withDeployment({ replicas: 2, strategy: { type: 'Recreate' } });
  editWeb(world, inTemplate({ [backup]: null }, { class: { name: 'large' } }));
  await world.run({ minutes: 5 });
  t.same(
    [hooks(world), world.machines().filter(isLive), classesOf(world)],
    [[[backup], [backup]], [], ['small', 'small']],
  );
});

t.test('a rollback keeps the present hooks', async (t) => {
  const world = await withDeployment({ replicas: 0 });
  await rollTo(world, 'large');
  editWeb(world, { ...inTemplate({ [backup]: 'operator' }), rollbackTo: {} });
  await world.run({ minutes: 1 });
  t.has(web(world).spec.template, {
    metadata: { annotations: { [backup]: 'operator' } },
    spec: { class: { name: 'small' } },
  });
});
