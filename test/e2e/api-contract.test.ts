import t from 'tap';
import { KubeClient } from '../../kube/client/client.ts';
import { SlowLists } from '../../kube/client/slow-lists.ts';
import { Machines, Namespaces } from '../../kube/kinds/resources.ts';
import { contract } from '../support/api-contract.ts';
import { aMachine } from '../support/builders.ts';
import { startBareControlPlane } from '../support/servers.ts';

const { kube } = await startBareControlPlane(t);

for (const [index, [behaviour, check]] of Object.entries(contract).entries()) {
  t.test(`on the real API server, ${behaviour}`, async (t) => {
    const name = `contract-${index}`;
    await kube.create(Namespaces, { metadata: { name } });
    await check(t, kube, name);
  });
}

t.test('a list through the cache shows every earlier write, whether the kind is busy or quiet', async (t) => {
  const cached = new KubeClient(kube.transport, new SlowLists(0));
  const add = (name, labels) => kube.create(Machines, aMachine(name, { metadata: { labels } }));
  const count = async () => (await cached.list(Machines, { namespace: 'default', labelSelector: 'counted' })).length;
  await add('bystander', {});
  for (let made = 1; made <= 20; made++) {
    await add(`counted-${made}`, { counted: 'yes' });
    t.equal(await count(), made);
  }
  await add('last', { counted: 'yes' });
  await kube.create(Namespaces, { metadata: { name: 'moves-the-version-on' } });
  t.equal(await count(), 21);
});
