import t from 'tap';
import { carryOut } from '../../../cli/preserve/annotate.ts';
import { hour, minute } from '../../../kube/kinds/duration.ts';
import { Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf } from '../../../kube/rules/metadata.ts';
import { apiPort } from '../world/ports.ts';
import { lone, wishing } from './scenes.ts';

/** The commands' work, against the world's servers. */
function commandsIn({ world, machine, settle }) {
  const target = { api: apiPort(world.target, async (_call, effect) => effect()), isGuess: false };
  return async (order, openTarget = async () => target) => {
    const receipt = await carryOut(order, machine(), { control: world.api, openTarget }, world.now());
    await settle();
    return receipt;
  };
}

t.test('the commands annotate the Node when it has the say, and otherwise the Machine', async (t) => {
  const here = await lone();
  const { world, annotate, wishes, expiry } = here;
  const command = commandsIn(here);
  t.match(await command({ value: 'now' }), { lines: [/^machine\/m annotated/, /starting now/] });
  t.same(wishes(), ['now', undefined]);
  await annotate(Nodes, 'now');
  t.match(await command({ value: 'false' }), { lines: [/^node\/m annotated/, /released/] });
  t.same([wishes(), expiry()], [[undefined, 'false'], undefined]);
  world.edit(Nodes, 'm', wishing(undefined));
  await command({ value: 'now' });
  t.ok(expiry(), 'even before the removal from the Node has been noticed');
});

t.test('a requested length applies to the running term, or waits for the failure', async (t) => {
  const here = await lone();
  const { world, machine, fail, recover, expiry } = here;
  const command = commandsIn(here);
  const minutesLeft = () => Math.round((expiry() - world.now()) / minute);
  await command({ value: 'now', term: hour });
  t.equal(minutesLeft(), 60);
  t.match(await command({ value: 'now', term: 2 * minute }), { lines: [/./, /is preserved until 2026/] });
  t.equal(minutesLeft(), 2);
  await command({ value: 'when-failed', term: 3 * minute });
  t.equal(expiry(), undefined);
  await fail();
  await recover();
  await fail();
  t.equal(minutesLeft(), 3);
  await world.run({ minutes: 4 });
  t.equal(annotationOf(machine(), OwnAnnotation.preserveFor), undefined);
});

t.test('the commands refuse what would silently have no effect', async (t) => {
  const here = await lone({ metadata: { finalizers: ['example.com/hold'] } });
  const { world, annotate, wishes } = here;
  const command = commandsIn(here);
  const unreachable = () => Promise.reject(new Error('forbidden'));
  t.match(await command({ value: 'now' }, unreachable), { warning: /Node m cannot be read \(forbidden\)/ });
  await annotate(Nodes, 'now');
  await t.rejects(command({ value: 'false' }, unreachable), /forbidden.*--target-kubeconfig/);
  await t.rejects(
    command({ value: 'false' }, async () => ({ api: world.api, isGuess: true })),
    /not in the control cluster/,
  );
  t.same(wishes(), [undefined, 'now']);
  world.edit(Machines, 'm', { status: { currentStatus: { preserveExpiryTime: formatTime(world.now()) } } });
  await t.rejects(command({ value: 'now' }), /has just expired/);
  world.delete(Machines, 'm');
  await t.rejects(command({ value: 'now' }), /already being deleted/);
});
