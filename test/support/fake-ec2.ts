/**
 * An EC2 and STS endpoint on loopback, with what moto lacks: client tokens, read lag, and faults on demand.
 *
 *   const ec2 = await startFakeEc2();
 *   ec2.failNext('RunInstances', 'RequestLimitExceeded', { cluster: 'blue' });
 *
 * Faults and lag can be tied to a cluster (the end of the ownership tag), so that tests share one endpoint.
 */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';

export const ami = 'ami-0123abcd';
export const account = '111111111111';

/** The least that a valid AWS class has. */
export function awsSpec(cluster = 'test', overrides = {}) {
  return {
    ami,
    machineType: 'm5.large',
    region: 'eu-west-1',
    iam: { name: 'nodes' },
    blockDevices: [{ ebs: { volumeSize: 50, volumeType: 'gp3' } }],
    networkInterfaces: [{ subnetID: 'subnet-1', securityGroupIDs: ['sg-1'] }],
    tags: ownershipTags(cluster),
    ...overrides,
  };
}

export const ownershipTags = (cluster) => ({
  [`kubernetes.io/cluster/${cluster}`]: '1',
  'kubernetes.io/role/node': '1',
});

/** The key's id ends in the account that the fake will say it belongs to. */
export const awsKeys = (ofAccount = account, user = 'AKIA') => ({
  providerAccessKeyId: `${user}${ofAccount}`,
  providerSecretAccessKey: 'not-a-real-secret',
});

function* endless() {
  for (;;) yield Buffer.alloc(2 ** 16, ' ');
}

class Refusal extends Error {}

const escaped = (value) => String(value).replaceAll('&', '&amp;').replaceAll('<', '&lt;');

function xml(value) {
  if (Array.isArray(value)) return value.map((item) => `<item>${xml(item)}</item>`).join('');
  if (typeof value !== 'object') return escaped(value);
  const present = Object.entries(value).filter(([, each]) => each !== undefined);
  return present.map(([name, each]) => `<${name}>${xml(each)}</${name}>`).join('');
}

/** Collects `Prefix.1.…`, `Prefix.2.…` and so on. */
function numbered(params, prefix, read) {
  const items = [];
  const exists = (at) => Object.keys(params).some((key) => key === at || key.startsWith(`${at}.`));
  while (exists(`${prefix}.${items.length + 1}`)) items.push(read(`${prefix}.${items.length + 1}`));
  return items;
}

function shown(instance) {
  return {
    instanceId: instance.id,
    instanceState: { name: instance.state },
    privateDnsName: instance.state === 'terminated' ? '' : instance.nodeName,
    clientToken: instance.token,
    tagSet: Object.entries(instance.tags).map(([key, value]) => ({ key, value })),
    networkInterfaceSet: instance.interfaces.map(({ id, deviceIndex, type, sourceDestCheck, prefixes }) => ({
      networkInterfaceId: id,
      interfaceType: type,
      sourceDestCheck,
      attachment: { deviceIndex },
      ipv6PrefixSet: Array.from({ length: prefixes }, (_, n) => ({ ipv6Prefix: `2001:db8:${n}::/80` })),
    })),
  };
}

function matches(instance, { name, value: values }) {
  if (name === 'tag-key') return values.some((key) => key in instance.tags);
  if (name === 'instance-state-name') return values.includes(instance.state);
  return values.includes(name === 'client-token' ? instance.token : instance.tags[name.replace('tag:', '')]);
}

export async function startFakeEc2() {
  const faults = [];
  const ec2 = {
    url: '',
    instances: [],
    /** `{action, at, params, keyId, region, sessionToken}` for each request. */
    requests: [],
    pageSize: 1000,
    /** Milliseconds by cluster. */
    readLag: {},
    skew: 0,
    now: () => Date.now() + ec2.skew,
    sent: (action) => ec2.requests.filter((request) => request.action === action),
    of: (cluster) => ec2.instances.filter(({ tags }) => `kubernetes.io/cluster/${cluster}` in tags),
    live: (cluster) => ec2.of(cluster).filter(({ state }) => state !== 'terminated'),

    /** `fault` is an EC2 error code, `lost-reply`, `silence`, `empty-body` or `endless-body`. Gives a function that lifts it. */
    failNext(action, fault, { times = 1, cluster = undefined, when = (_params) => true } = {}) {
      const concerns = (params) => !cluster || Object.values(params).includes(`kubernetes.io/cluster/${cluster}`);
      const entry = { action, fault, times, applies: (params) => concerns(params) && when(params) };
      faults.push(entry);
      return () => Object.assign(entry, { times: 0 });
    },

    plant(tags, fields = {}) {
      const n = ec2.instances.length + 1;
      const id = `i-${n.toString(16).padStart(17, '0')}`;
      const nodeName = `ip-10-0-${n >> 8}-${n & 255}.eu-west-1.compute.internal`;
      const instance = { id, nodeName, tags, state: 'running', visibleAt: 0, interfaces: [], ...fields };
      ec2.instances.push(instance);
      return instance;
    },
  };

  const visible = () => ec2.instances.filter(({ visibleAt }) => visibleAt <= ec2.now());
  const byId = (id) => visible().find((instance) => instance.id === id) ?? refuse('InvalidInstanceID.NotFound');
  const interfaceOf = (id) => ec2.instances.flatMap(({ interfaces }) => interfaces).find((each) => each.id === id);
  const refuse = (code) => {
    throw new Refusal(code);
  };

  const actions = {
    GetCallerIdentity: (_params, { keyId }) => ({ GetCallerIdentityResult: { Account: keyId.slice(-12) } }),
    AssumeRoleWithWebIdentity: ({ WebIdentityToken }) => ({
      AssumeRoleWithWebIdentityResult: {
        Credentials: {
          AccessKeyId: 'ASIATEMPORARY',
          SecretAccessKey: 'temporary',
          SessionToken: `session-for-${WebIdentityToken}`,
          Expiration: new Date(Date.now() + 3_600_000).toISOString(),
        },
      },
    }),
    DescribeImages: (params) => ({
      imagesSet: params['ImageId.1'] === ami ? [{ imageId: ami, rootDeviceName: '/dev/xvda' }] : [],
    }),
    RunInstances(params) {
      const request = JSON.stringify(params);
      const earlier = ec2.instances.find(({ token }) => token === params.ClientToken);
      if (earlier && earlier.request !== request) refuse('IdempotentParameterMismatch');
      if (earlier) return { instancesSet: [shown(earlier)] };
      const tags = numbered(params, 'TagSpecification.1.Tag', (at) => [params[`${at}.Key`], params[`${at}.Value`]]);
      const cluster = tags.find(([key]) => key.startsWith('kubernetes.io/cluster/'))[0].split('/')[2];
      const interfaces = numbered(params, 'NetworkInterface', (at) => ({
        id: `eni-${ec2.instances.length}-${params[`${at}.DeviceIndex`]}`,
        deviceIndex: params[`${at}.DeviceIndex`],
        type: params[`${at}.InterfaceType`] ?? 'interface',
        sourceDestCheck: true,
        prefixes: 0,
      }));
      const visibleAt = ec2.now() + (ec2.readLag[cluster] ?? 0);
      const fields = { token: params.ClientToken, request, interfaces, visibleAt };
      return { instancesSet: [shown(ec2.plant(Object.fromEntries(tags), fields))] };
    },
    DescribeInstances(params) {
      const filters = numbered(params, 'Filter', (at) => ({
        name: params[`${at}.Name`],
        value: numbered(params, `${at}.Value`, (key) => params[key]),
      }));
      const found = params['InstanceId.1']
        ? [byId(params['InstanceId.1'])]
        : visible().filter((instance) => filters.every((filter) => matches(instance, filter)));
      const start = Number(params.NextToken ?? 0);
      const end = start + ec2.pageSize;
      return {
        reservationSet: found.slice(start, end).map((instance) => ({ instancesSet: [shown(instance)] })),
        nextToken: end < found.length ? end : undefined,
      };
    },
    TerminateInstances(params) {
      byId(params['InstanceId.1']).state = 'terminated';
      return { instancesSet: [{ instanceId: params['InstanceId.1'] }] };
    },
    ModifyNetworkInterfaceAttribute(params) {
      interfaceOf(params.NetworkInterfaceId).sourceDestCheck = params['SourceDestCheck.Value'] === 'true';
      return { return: true };
    },
    AssignIpv6Addresses(params) {
      interfaceOf(params.NetworkInterfaceId).prefixes += Number(params.Ipv6PrefixCount);
      return { networkInterfaceId: params.NetworkInterfaceId };
    },
  };

  const server = createServer(async (incoming, response) => {
    const at = Date.now();
    const { Action: action, ...params } = Object.fromEntries(new URLSearchParams(await text(incoming)));
    const [, keyId, region] = /Credential=(\w+)\/\d+\/([\w-]+)/.exec(incoming.headers.authorization ?? '') ?? [];
    const request = { action, at, params, keyId, region, sessionToken: incoming.headers['x-amz-security-token'] };
    ec2.requests.push(request);
    const entry = faults.find((each) => each.action === action && each.times > 0 && each.applies(params));
    if (entry) entry.times--;
    const fault = entry?.fault;
    if (fault === 'silence') return;
    if (fault === 'empty-body') return response.end();
    if (fault === 'endless-body') return pipeline(endless(), response, () => {});
    try {
      if (fault && fault !== 'lost-reply') refuse(fault);
      const answer = actions[action](params, request);
      if (fault === 'lost-reply') incoming.socket.destroy();
      else response.end(xml({ [`${action}Response`]: answer }));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const code = error.message;
      const failure = { Code: code, Message: `refused ${params.UserData ?? params.WebIdentityToken ?? action}` };
      response.writeHead(/^(RequestLimitExceeded|InternalError|Insufficient.*Capacity)$/.test(code) ? 503 : 400, {
        'x-amzn-requestid': 'req-1',
      });
      const isSts = action === 'GetCallerIdentity' || action === 'AssumeRoleWithWebIdentity';
      response.end(xml(isSts ? { ErrorResponse: { Error: failure } } : { Response: { Errors: { Error: failure } } }));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(ec2, {
    url: `http://127.0.0.1:${server.address().port}`,
    stop() {
      server.closeAllConnections();
      server.close();
    },
  });
}
