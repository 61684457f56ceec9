import t from 'tap';
import { hour, minute, second } from '../../../kube/kinds/duration.ts';
import { Machines, Secrets } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { aMachine, aSecret, secretData } from '../../support/builders.ts';
import { decode, key, name, phaseOf, running, scene, start } from './scenes.ts';

t.test('the driver gets filled user data, and the token stays out of everything else', async (t) => {
  const { world, tokens, calls, untilPhase } = await scene({
    knobs: { neverJoin: true },
    settings: { bootstrapTokenAuthExtraGroups: 'system:bootstrappers:workers' },
  });
  const stored = world.get(Secrets, 'cloud').data;
  world.cloud.script('create', ({ secret }) => {
    throw new Error(
      `cannot parse "${secret.userData.toString().split(' ')[2]}" in ${secret.userData.toString('base64')}`,
    );
  });
  await untilPhase('Pending');
  const [token] = tokens();
  const data = Object.fromEntries(Object.entries(token.data).map(([field, value]) => [field, decode(value)]));
  t.match(token, { type: 'bootstrap.kubernetes.io/token', metadata: { name: 'bootstrap-token-636869' } });
  t.match(data, {
    'token-id': '636869',
    'token-secret': /^[a-z0-9]{16}$/,
    expiration: formatTime(start + 20 * minute),
    'usage-bootstrap-authentication': 'true',
    'usage-bootstrap-signing': 'true',
    'auth-extra-groups': 'system:bootstrappers:workers',
    description: name,
  });
  const filled = `join --token 636869.${data['token-secret']} --name ${name}`;
  for (const verb of ['status', 'create', 'initialize']) {
    t.same([...new Set(calls(verb).map(({ body }) => body.secret.userData.toString()))], [filled], verb);
  }
  t.same(world.get(Secrets, 'cloud').data, stored);
  const told = JSON.stringify([world.sent({ kind: 'Machine' }), world.events(), world.logs, world.history(key)]);
  t.match(told, 'cannot parse');
  t.notMatch(told, data['token-secret']);
  t.notMatch(told, btoa(filled));
});

t.test('user data without the placeholder gets no token', async (t) => {
  const { world } = await running({ secret: { data: secretData({ userData: 'boot' }) } });
  t.same(world.sent({ verb: 'create', kind: 'Secret' }), []);
});

t.test('a shared token goes with its last holder', async (t) => {
  const { world, tokens, untilPhase } = await scene({ knobs: { neverJoin: true } });
  await untilPhase('Pending');
  const secret = tokens()[0].data['token-secret'];
  await world.run({ minutes: 10 });
  world.add(aMachine('bar-machine'));
  await world.run({ seconds: 1 });
  t.equal(tokens()[0].data['token-secret'], secret);
  t.equal(decode(tokens()[0].data.expiration), formatTime(start + 30 * minute), 'it lasts for the later machine');

  world.kubelets.register(world.cloud.vms[0]);
  await untilPhase('Running');
  t.equal(tokens()[0].data['token-secret'], secret);
  world.delete(Machines, 'bar-machine');
  await world.run({ seconds: 1 });
  t.same(tokens(), []);
});

t.test('a shared token that may not be updated is used as it is, and outlives the first to join', async (t) => {
  const { world, tokens, untilPhase } = await scene({ knobs: { neverJoin: true } });
  world.fail({ verb: 'update', namespace: 'kube-system' }, { status: 403, times: Infinity });
  await untilPhase('Pending');
  const issued = tokens();
  world.add(aMachine('bar-machine'));
  await world.until(() => world.cloud.vms.length === 2, { seconds: 1 });
  world.kubelets.register(world.cloud.vms[0]);
  await untilPhase('Running');
  t.same(tokens(), issued);
});

t.test('forty machines that come for one token at once all get the same, and it goes with the last', async (t) => {
  const { world, tokens, calls } = await scene({ machine: false, workers: 20, knobs: { joinDelay: '30s' } });
  world.wire.latency = () => Math.floor(world.random.fraction() * 20);
  world.add(Array.from({ length: 40 }, (_, index) => aMachine(`worker-${index + 10}`)));
  await world.until(() => world.machines().every((machine) => phaseOf(machine) === 'Running'), { seconds: 45 });
  t.equal(new Set(calls('create').map(({ body }) => String(body.secret.userData).split(' ')[2])).size, 1);
  t.same(tokens(), []);
});

t.test('an expired token is replaced, and one that cannot be deleted does not hold up joining', async (t) => {
  const { world, tokens, untilPhase } = await scene();
  const data = secretData({ 'token-secret': 'aaaaaaaaaaaaaaaa', expiration: formatTime(start - hour) });
  world.add(aSecret('bootstrap-token-636869', { metadata: { namespace: 'kube-system' }, data }));
  world.after({ verb: 'create', kind: 'VM' }, () =>
    world.fail({ verb: 'delete', kind: 'Secret' }, { times: Infinity }),
  );
  await untilPhase('Running', { seconds: 1 });
  t.not(tokens()[0].data['token-secret'], data['token-secret']);
  t.equal(decode(tokens()[0].data.expiration), formatTime(start + 20 * minute));
});

t.test('credentials overlay the Secret, and a Secret of another namespace adds nothing', async (t) => {
  const credentials = { data: secretData({ userData: 'from credentials', key: 'k' }) };
  for (const [namespace, expected] of [
    ['default', { userData: 'from credentials', key: 'k', region: 'r' }],
    ['other', { userData: 'plain', region: 'r' }],
  ]) {
    const { world, calls, untilPhase } = await scene({
      secret: { data: secretData({ userData: 'plain', region: 'r' }) },
      machineClass: { credentialsSecretRef: { name: 'credentials', namespace } },
    });
    world.add(
      ['default', 'other'].map((namespace) => aSecret('credentials', { metadata: { namespace }, ...credentials })),
    );
    await untilPhase('Running');
    const sent = Object.entries(calls('create')[0].body.secret).map(([field, value]) => [field, String(value)]);
    t.same(Object.fromEntries(sent), expected);
  }
});

t.test('a token that cannot be made is named in an Event, and the machine still fails on time', async (t) => {
  const { world, calls, untilPhase } = await scene();
  world.fail({ verb: 'create', kind: 'Secret' }, { status: 403, times: Infinity });
  await untilPhase('Failed');
  t.equal(Math.round((world.now() - start) / second), 20 * 60);
  t.same([calls('create').length, world.events('BootstrapTokenFailed').length], [0, 1]);
});

t.test('each driver call gets the current contents of the Secret', async (t) => {
  const { world, calls, untilGone } = await running();
  world.edit(Secrets, 'cloud', { data: secretData({ key: 'rotated' }) });
  world.delete(Machines, name);
  await untilGone();
  t.equal(String(calls('delete')[0].body.secret.key), 'rotated');
});
