import t from 'tap';
import { Namespaces } from '../../kube/kinds/resources.ts';
import { contract } from '../support/api-contract.ts';
import { startBareControlPlane } from '../support/servers.ts';

const { kube } = await startBareControlPlane(t);

for (const [index, [behaviour, check]] of Object.entries(contract).entries()) {
  t.test(`on the real API server, ${behaviour}`, async (t) => {
    const name = `contract-${index}`;
    await kube.create(Namespaces, { metadata: { name } });
    await check(t, kube, name);
  });
}
