/** The OpenStack driver against the real services. `command.ts` runs it. */
import t from 'tap';
import { realTime } from '../../providers/shared/time.ts';
import { runScenarios } from './scenarios.ts';
import { startOpenStack } from './services.ts';

const cloud = await startOpenStack(t);
t.setTimeout(30 * 60_000);
// With no hypervisor or disk behind them, the services need far less time than the driver allows.
const time = { ...realTime, sleep: (ms) => realTime.sleep(Math.min(ms, 1000)) };
const { driver, finish, request } = await runScenarios(t, cloud, time, 1000);
const { admin, member } = cloud;

await t.test('an application credential works by id, and by name', async (t) => {
  const { application_credential: made } = await member(
    'identity',
    `POST /users/${member.userId}/application_credentials`,
    {
      application_credential: { name: 'machines' },
    },
  );
  const expected = await driver.list(request('any'));
  for (const key of [{ applicationCredentialID: made.id }, { applicationCredentialName: made.name }]) {
    const secret = { ...key, password: '', applicationCredentialSecret: made.secret };
    t.same(await driver.list(request('any', {}, { secret })), expected);
  }
});

await t.test('a server joins its server group', async (t) => {
  const { server_group: group } = await member('compute', 'POST /os-server-groups', {
    server_group: { name: 'apart', policies: ['anti-affinity'] },
  });
  const { providerID } = await finish('create', request('grouped', { serverGroupID: group.id, useConfigDrive: true }));
  const { members } = (await member('compute', `GET /os-server-groups/${group.id}`)).server_group;
  t.same(members, [providerID.split('/').at(-1)]);
});

await t.test("Nova's and Neutron's quotas are ResourceExhausted", async (t) => {
  const exhausted = { code: 'ResourceExhausted', message: /Quota exceeded/ };
  await admin('compute', `PUT /os-quota-sets/${member.projectId}`, { quota_set: { instances: 0, force: true } });
  await t.rejects(finish('create', request('too-many')), exhausted);
  await admin('network', `PUT /v2.0/quotas/${member.projectId}`, { quota: { port: 0 } });
  await t.rejects(finish('create', request('too-many', { subnetID: cloud.networks.nodes.subnetId })), exhausted);
});
