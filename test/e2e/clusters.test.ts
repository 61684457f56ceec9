import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { Machines, Nodes, Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret } from '../../kube/kinds/wire-keys.ts';
import { redisKey } from '../../queue/redis/keys.ts';
import { loopback } from '../../sandbox/loopback.ts';
import { rolesFor } from '../../sandbox/manifests.ts';
import { aSecret, merged, secretData } from '../support/builders.ts';
import { phaseOf } from '../support/namespace.ts';
import { startSandbox } from '../support/sandbox.ts';
import { startBareControlPlane } from '../support/servers.ts';
import { until } from '../support/until.ts';

const [sandbox, second] = await Promise.all([
  startSandbox(t, { flags: ['--poll-period=5s'] }),
  startBareControlPlane(t, { crds: false }),
]);
await second.kubectl(['create', '--validate=false', '--filename=-'], rolesFor('millwright'));
/** The controller has only the shipped roles in the second cluster too. */
const secondKubeconfig = readFileSync(second.kubeconfigs.millwright, 'utf8');

function kubeconfigWith({ cluster, user }) {
  const config = parse(secondKubeconfig);
  config.clusters[0].cluster = merged(config.clusters[0].cluster, cluster);
  config.users[0].user = merged(config.users[0].user, user);
  return stringify(config);
}

/** A namespace whose VMs join the second cluster, and whose target Secret holds this kubeconfig. */
async function tenant(kubeconfig = secondKubeconfig) {
  const ns = await sandbox.namespace({ secret: { data: secretData({ kubeconfig: second.kubeconfigText }) } });
  const secret = aSecret(targetSecret.name, { metadata: { namespace: ns.name } });
  await sandbox.kube.create(Secrets, { ...secret, data: secretData({ kubeconfig }) });
  const setTarget = (text) => ns.edit(Secrets, targetSecret.name, { data: secretData({ kubeconfig: text }) });
  return { ...ns, setTarget };
}

const untilEvent = (ns, reason, text) =>
  until(
    `${ns.name} has an Event ${reason} about ${text}`,
    async () => (await ns.events()).map((event) => `${event.type} ${event.reason}: ${event.message}`),
    (events) => events.some((event) => event.startsWith(`Warning ${reason}`) && event.includes(text)),
  );

await t.test('targets', { jobs: 4 }, async (t) => {
  t.test('machines of the same name in two target clusters stay apart', async (t) => {
    const [here, there] = [await sandbox.namespace(), await tenant()];
    for (const ns of [here, there]) await ns.createMachine('twin');
    const [[near], [far]] = [await here.untilRunning(1), await there.untilRunning(1)];
    const nodeIn = ({ kube }) => kube.get(Nodes, { name: 'twin' });
    t.equal((await nodeIn(sandbox)).spec.providerID, near.spec.providerID);
    t.equal((await nodeIn(second)).spec.providerID, far.spec.providerID);

    const notReady = { status: { conditions: [{ type: 'Ready', status: 'False' }] } };
    await second.kube.patch(Nodes, { name: 'twin' }, notReady, 'status');
    await there.untilPhase('twin', 'Unknown');
    await there.delete(Machines, 'twin');
    await there.untilGone(Machines, 'twin');

    t.equal(await nodeIn(second), undefined, 'its own Node went with it');
    t.same(await there.liveVms(), []);
    t.notOk((await nodeIn(sandbox)).spec.unschedulable, 'the other Node was not touched');
    t.same((await here.machine('twin')).status.currentStatus, near.status.currentStatus, 'nor was the other machine');
  });

  t.test("a settled cluster's Nodes are polled without a read of its target Secret", async (t) => {
    const ns = await tenant();
    await ns.createMachine('idle');
    await ns.untilRunning(1);
    const polledAt = () => sandbox.redis.get(redisKey.note(`polled/${ns.name}`));
    const secretReads = () =>
      sandbox
        .audit()
        .filter(
          ({ verb, objectRef }) =>
            verb === 'get' && objectRef?.namespace === ns.name && objectRef.name === targetSecret.name,
        ).length;
    async function readsInNextPoll() {
      const [before, reads] = [await polledAt(), secretReads()];
      await until('the Nodes are polled', async () => (await polledAt()) !== before);
      return secretReads() - reads;
    }
    await readsInNextPoll();
    t.equal(await until('a poll reads no Secret', readsInNextPoll, (reads) => reads === 0), 0);
  });

  t.test("namespaces that share a target leave each other's Nodes alone", async (t) => {
    const [one, other] = [await tenant(), await tenant()];
    await one.createMachine('sharer-one');
    await other.createMachine('sharer-other');
    await Promise.all([one.untilRunning(1), other.untilRunning(1)]);
    await one.delete(Machines, 'sharer-one');
    await one.untilGone(Machines, 'sharer-one');
    t.equal(await second.kube.get(Nodes, { name: 'sharer-one' }), undefined);
    t.notOk((await second.kube.get(Nodes, { name: 'sharer-other' })).spec.unschedulable);
    t.equal(phaseOf(await other.machine('sharer-other')), 'Running');
  });

  t.test("a tenant's kubeconfig that names a command or a file is refused, with an Event", async (t) => {
    const ran = join(sandbox.dir, 'the-command-ran');
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'touch', args: [ran] };
    const cases = Object.entries({
      'user.exec': { user: { exec } },
      'user.tokenFile': { user: { token: undefined, tokenFile: second.tls.certFile } },
      'user.client-key': { user: { 'client-key': second.tls.keyFile } },
      'cluster.certificate-authority': { cluster: { 'certificate-authority': second.tls.certFile } },
    });
    await Promise.all(
      cases.map(async ([field, overrides]) => {
        const ns = await tenant(kubeconfigWith(overrides));
        await ns.createMachine(`refused-${ns.name}`);
        await untilEvent(ns, 'TargetRefused', field);
        t.same(await ns.vms(), [], `${field} gets no VM`);
      }),
    );
    t.notOk(existsSync(ran));
  });

  t.test('breaking or deleting a target Secret rolls no machine', async (t) => {
    const ns = await tenant();
    await ns.createDeployment('steady', { spec: { replicas: 2, template: { spec: { healthTimeout: '1ms' } } } });
    const machines = await ns.untilRunning(2);
    let pokes = 0;
    const passOverEach = async () => {
      for (const { metadata } of machines) {
        await ns.edit(Machines, metadata.name, { metadata: { annotations: { poke: String(++pokes) } } });
      }
    };
    /** A Secret may be reused for two seconds, so a pass is asked for until one has seen the change. */
    const untilSeen = (what, seen) => until(what, () => passOverEach().then(seen), { every: 700 });
    const hasEvent = (reason) => async () => (await ns.events()).some((event) => event.reason === reason);

    await ns.setTarget('{ not: [yaml');
    await untilSeen('the broken Secret is noticed', hasEvent('TargetRefused'));
    await ns.setTarget(kubeconfigWith({ user: { token: 'revoked' } }));
    await untilSeen('the revoked token is noticed', () =>
      sandbox.logs().some(({ key, cause }) => key?.startsWith(`Machine/${ns.name}/`) && /Unauthorized/.test(cause)),
    );

    await ns.setTarget(secondKubeconfig);
    t.ok(await ns.delete(Secrets, targetSecret.name), 'a finalizer holds the Secret while machines exist');
    // Without it the namespace would fall back to the default target, where its Nodes are missing.
    await sandbox.kube.patch(
      Secrets,
      { namespace: ns.name, name: targetSecret.name },
      { metadata: { finalizers: [] } },
    );
    await untilSeen('the missing Secret is noticed', hasEvent('TargetMissing'));

    const identity = (machine) => [machine.metadata.uid, machine.metadata.deletionTimestamp, phaseOf(machine)];
    t.same((await ns.machines()).map(identity), machines.map(identity));
    t.same(await ns.liveVms(), await ns.vms());
    t.equal((await ns.vms()).length, 2);
  });
});

await t.test('a target that hangs on every request holds up no other namespace', async (t) => {
  const held = new Set();
  const silent = createServer({ cert: second.tls.cert, key: readFileSync(second.tls.keyFile) }, (request) => {
    held.add(request.on('close', () => held.delete(request)));
  });
  await once(silent.listen(0, loopback), 'listening');
  t.teardown(() => silent.close().closeAllConnections());

  const stuck = await tenant(kubeconfigWith({ cluster: { server: `https://${loopback}:${silent.address().port}` } }));
  // More than a worker has slots.
  await stuck.createDeployment('stuck', { spec: { replicas: 120 } });
  await until('passes hang on the target', async () => (await stuck.machines()).length === 120 && held.size >= 10);

  const other = await sandbox.namespace();
  await other.createDeployment('unaffected');
  await other.untilRunning(1);
  const timedOut = sandbox.logs().filter(({ key, msg }) => key?.includes(stuck.name) && msg === 'pass failed');
  t.same(timedOut, [], 'it ran before a single hanging request had timed out');
  await stuck.setTarget('withdrawn');
});

await t.test("a namespace that asks for 1,000 machines does not hold up another's one", async (t) => {
  // No create call ends, so nothing of the backlog can get out of the way. Nor is there any use in waiting for them.
  const greedy = await sandbox.namespace({ providerSpec: { createDelay: '1h' } });
  t.teardown(() => sandbox.kill('worker-1'));
  await greedy.createDeployment('greedy', { spec: { replicas: 1000 } });
  const parked = () => sandbox.redis.zcard(redisKey.parked(`Machine/${greedy.name}`));
  await until('more wait than a worker has slots', parked, (count) => count > 200, { timeout: 200_000 });

  const modest = await sandbox.namespace();
  await modest.createDeployment('modest');
  await modest.untilRunning(1);
  t.ok((await parked()) > 200, 'the backlog is still there');
});
