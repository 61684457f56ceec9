import t from 'tap';
import { Namespaces } from '../../kube/kinds/resources.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/until.ts';

const sandbox = await startSandbox(t, { flags: ['--machine-safety-orphan-vms-period=1s'] });

t.test('VMs that the brake spares are reported, and go only when an operator says so', async (t) => {
  const ns = await sandbox.namespace();
  await ns.createDeployment('web');
  await ns.untilRunning(1);
  const pause = (value) =>
    sandbox.kube.patch(Namespaces, ns, { metadata: { annotations: { 'machine.sapcloud.io/paused': value } } });
  const orphans = (...args) => sandbox.millwright(['orphans', '-n', ns.name, ...args], { input: 'n\n' });

  await pause('planting');
  for (const machine of ['a', 'b', 'c', 'd']) {
    await sandbox.cloud.addVm({ providerID: `virtual:///stray/${machine}`, namespace: ns.name, machine });
  }
  t.match(await orphans('--delete', '--yes'), { code: 1, stderr: /is not deleted: .*paused: planting/ });
  await pause(null);
  await until('the sweep has reported', ns.events, (events) =>
    events.some(({ reason }) => reason === 'OrphanVmsSpared'),
  );

  t.match((await orphans()).stdout, /small +a +virtual:\/\/\/stray\/a +too many/);
  t.match(JSON.parse((await orphans('-o', 'json')).stdout), Array(4).fill({ reason: 'too-many', className: 'small' }));
  t.match(await orphans('--delete'), { code: 1, stderr: /nothing was deleted/ });
  t.equal((await ns.liveVms()).length, 5);

  t.match(await orphans('--delete', '--yes'), { code: 0 });
  t.same(
    (await ns.liveVms()).map(({ machine }) => machine),
    [(await ns.machines())[0].metadata.name],
  );
  t.match((await orphans()).stdout, /^No VM/);
});
