/** A worker that wakes from a freeze runs on before its timers fire. No driver may send a request in that moment. */

import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createServer } from 'node:http';
import t from 'tap';
import { aws } from '../../../providers/aws/descriptor.ts';
import { azure } from '../../../providers/azure/descriptor.ts';
import { Deferred, DriverError } from '../../../providers/errors.ts';
import { gcp } from '../../../providers/gcp/descriptor.ts';
import { HttpDriver } from '../../../providers/http/driver.ts';
import { openStack } from '../../../providers/openstack/descriptor.ts';
import { aRequest, jumpingTime, recordingMeter } from '../../support/driver-requests.ts';
import { azureKeys, azureSpec, startFakeAzure } from '../../support/fake-azure.ts';
import { awsKeys, awsSpec, startFakeEc2 } from '../../support/fake-ec2.ts';
import { gcpKeys, gcpSpec, startFakeGce } from '../../support/fake-gce.ts';
import { openStackSpec, startFakeOpenStack } from '../../support/fake-openstack.ts';
import { serveRoutes } from '../../support/fake-rest.ts';
import { loadDriver } from '../../support/long-operations.ts';

process.env.AWS_EC2_METADATA_DISABLED = 'true';
process.env.METADATA_SERVER_DETECTION = 'none';

const load = (descriptor, url, ...names) =>
  loadDriver(descriptor, {
    time: jumpingTime(),
    endpoints: Object.fromEntries(names.map((name) => [name, new URL(url)])),
  });

const clouds = {
  async AWS(t) {
    const fake = await startFakeEc2();
    t.teardown(fake.stop);
    return [await load(aws, fake.url, 'endpoint', 'sts-endpoint'), aRequest('m', awsSpec(), { secret: awsKeys() })];
  },
  async GCP(t) {
    const fake = await startFakeGce();
    t.teardown(fake.stop);
    return [await load(gcp, fake.url, 'endpoint', 'auth-endpoint'), aRequest('m', gcpSpec(), { secret: gcpKeys() })];
  },
  async Azure(t) {
    const fake = await startFakeAzure();
    t.teardown(() => fake.close());
    const driver = await load(azure, fake.url, 'endpoint', 'login-endpoint');
    return [driver, aRequest('m', azureSpec(), { secret: azureKeys })];
  },
  async OpenStack(t) {
    const fake = await startFakeOpenStack();
    t.teardown(() => fake.close());
    return [await load(openStack, fake.url), aRequest('m', openStackSpec(), { secret: fake.secret })];
  },
};

/** The paths of all requests that this process writes from now on. */
function recordRequests(t) {
  const sent = [];
  const note = ({ request }) => sent.push(request.path);
  subscribe('undici:client:sendHeaders', note);
  t.teardown(() => unsubscribe('undici:client:sendHeaders', note));
  return sent;
}

const overdue = () => {
  throw new DriverError('DeadlineExceeded', 'too late');
};

for (const [name, start] of Object.entries(clouds)) {
  await t.test(`${name} is sent nothing past the deadline, though the signal has not fired`, async (t) => {
    const [driver, request] = await start(t);
    const sent = recordRequests(t);
    t.same(await driver.list({ ...request, checkDeadline() {} }), []);
    t.not(sent.splice(0).length, 0);
    for (const operation of ['create', 'delete']) {
      await t.rejects(driver[operation]({ ...request, checkDeadline: overdue }), { code: 'DeadlineExceeded' });
    }
    t.same(sent, []);
  });
}

for (const [name, fields] of Object.entries({
  'a create': {},
  'a poll of a create': { handle: 'begun' },
  'a create with large user data': { secret: { userData: Buffer.alloc(200_000) } },
})) {
  await t.test(`${name} that is held up while it connects never reaches a provider`, async (t) => {
    let arrived = 0;
    const vm = { providerID: 'metal:///1', nodeName: 'm' };
    const server = await serveRoutes({ any: ['POST', /^/, () => vm] }, { before: () => void arrived++ });
    t.teardown(() => server.close());
    const driver = new HttpDriver({ name: 'metal', url: new URL(server.url) }, recordingMeter());
    let isLate = false;
    const checkStart = () => {
      if (isLate) throw new Deferred('held up', 0);
    };
    const request = { ...aRequest('m', {}), ...fields, checkStart };

    const call = driver.create(request);
    isLate = true;
    await t.rejects(call, Deferred);
    isLate = false;
    t.same([await driver.create(request), arrived], [vm, 1]);
  });
}

await t.test('a large create that is still being sent at its deadline is never finished', async (t) => {
  const server = createServer((incoming) => incoming.resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const url = new URL(`http://127.0.0.1:${server.address().port}`);
  let isLate = false;
  const received = once(server, 'request').then(([incoming, response]) => {
    isLate = true;
    incoming.on('end', () => response.end('{}'));
    return new Promise((resolve) => incoming.on('close', () => resolve(incoming.complete)));
  });
  const request = aRequest('m', {}, { secret: { userData: Buffer.alloc(30_000_000) } });
  const call = new HttpDriver({ name: 'metal', url }, recordingMeter()).create({
    ...request,
    checkStart() {},
    checkDeadline: () => isLate && overdue(),
  });
  await t.rejects(call, { code: 'DeadlineExceeded' });
  t.equal(await received, false);
});
