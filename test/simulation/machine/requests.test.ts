/** What each machine of a burst costs the API servers. Reads that a worker's passes share are not any one machine's. */
import t from 'tap';
import { MachineDeployments } from '../../../kube/kinds/resources.ts';
import { aMachine, aMachineDeployment } from '../../support/builders.ts';
import { isAboutConsent } from '../world/wire.ts';
import { scene } from './scenes.ts';

const size = 40;

const isShared = (request) =>
  isAboutConsent(request) ||
  request.kind === 'MachineClass' ||
  (request.verb === 'get' && request.name !== request.key.split('/')[2] && request.namespace === 'default');
const isOwn = (request) =>
  ['control', 'target'].includes(request.system) &&
  (request.key.startsWith('Machine/') ? !isShared(request) : request.isWrite && request.kind === 'Machine');

function perMachine({ requests }) {
  const names = requests.filter(isOwn).map(({ verb, kind }) => `${verb} ${kind}`);
  return Object.fromEntries(names.map((name) => [name, names.filter((each) => each === name).length / size]));
}

t.test('a machine takes nine requests to come up, and ten to go', async (t) => {
  const { world } = await scene({ machine: false, target: 'separate' });
  world.wire.latency = ({ system }) => (system === 'redis' ? 1 : 20);
  world.add(aMachineDeployment('web', { spec: { replicas: size } }));
  t.strictSame(perMachine(await world.run({ seconds: 20 })), {
    ...{ 'create Machine': 1, 'get Machine': 1, 'update Machine': 2, 'updateStatus Machine': 1 },
    ...{ 'create Secret': 1, 'delete Secret': 1, 'get Node': 1, 'update Node': 1 },
  });
  world.edit(MachineDeployments, 'web', { spec: { replicas: 0 } });
  t.strictSame(perMachine(await world.run({ seconds: 20 })), {
    ...{ 'delete Machine': 1, 'get Machine': 1, 'updateStatus Machine': 1, 'update Machine': 1 },
    ...{ 'get Node': 1, 'updateStatus Node': 1, 'update Node': 2, 'list Pod': 1, 'delete Node': 1 },
  });
  t.same(world.machines(), []);
});

t.test("field owners are dropped only from a set's own machine, and only once", async (t) => {
  const { world } = await scene({ machine: false });
  world.add(aMachineDeployment('web'), aMachine('by-hand'));
  await world.run({ minutes: 1 });
  const resets = world.requests.filter(({ isWrite, body }) => isWrite && body?.metadata?.managedFields);
  t.match(resets, [{ kind: 'Machine', verb: 'update', name: /^web-/ }]);
  t.equal(resets.length, 1);
});
