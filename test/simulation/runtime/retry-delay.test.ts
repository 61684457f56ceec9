import t from 'tap';
import { MachineClasses, Machines, Secrets } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { key, name, running, scene } from '../machine/scenes.ts';

/** Another tool writes to the Machine four times a second, and the key is woken besides. */
async function storm(world, seconds) {
  for (let tick = 0; tick < seconds * 4; tick++) {
    world.edit(Machines, name, { metadata: { annotations: { 'example.test/seen': `${world.now()}` } } });
    world.queue.wake({ key });
    await world.run({ ms: 250 });
  }
}

t.test('wake-ups do not repeat a failing call before its retry is due', async (t) => {
  for (const [code, most] of [
    ['PermissionDenied', 2],
    ['Unavailable', 13],
  ]) {
    const { world, calls } = await scene();
    world.cloud.always('create', code);
    await storm(world, 60);
    t.ok(calls('create').length <= most, `${code}: ${calls('create').length} calls in a minute`);
  }
});

t.test('a deletion goes on within 15 s of the end of a short outage, however often it was woken', async (t) => {
  for (const seconds of [4, 30, 55]) {
    const { world, untilGone } = await running();
    const outage = world.fail({ system: 'cloud' }, { code: 'Unavailable', times: Number.POSITIVE_INFINITY });
    world.delete(Machines, name);
    await storm(world, seconds);
    t.equal(world.cloud.liveVms.length, 1);
    outage.remove();
    await untilGone({ seconds: 15 });
  }
});

t.test('a real change cuts a long delay short', async (t) => {
  const only = (world, resource) => world.list(resource, 'default')[0];
  const changes = {
    class: (world) => world.edit(MachineClasses, only(world, MachineClasses), { providerSpec: { size: 'other' } }),
    secret: (world) => world.edit(Secrets, only(world, Secrets), { data: { token: btoa('mended') } }),
    label: (world) => world.edit(Machines, name, { metadata: { labels: { [Label.forceDeletion]: 'True' } } }),
    spec: (world) => world.edit(Machines, name, { spec: { creationTimeout: '1h' } }),
  };
  for (const [what, change] of Object.entries(changes)) {
    const { world, calls } = await scene();
    world.cloud.always('create', 'PermissionDenied');
    await storm(world, 20);
    const before = calls('create').length;
    change(world);
    await storm(world, 13);
    t.ok(calls('create').length > before, what);
  }
});
