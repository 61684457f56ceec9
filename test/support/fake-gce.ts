/**
 * Compute Engine and Google's sign-in on loopback, with their habits: operations that take long and can fail late,
 * read lag, `requestId`, rate limits that answer 403, empty pages, and partial responses.
 *
 *   const gce = await startFakeGce();
 *   gce.failNext('insert', { status: 403, reason: 'rateLimitExceeded' });
 */
import { generateKeyPairSync, verify } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

export const project = 'blue-project';
export const zone = 'europe-west1-b';
export const gceTags = (cluster) => [`kubernetes-io-cluster-${cluster}`, 'kubernetes-io-role-node'];

/** The least that a valid GCP class has. */
export function gcpSpec(cluster = 'test', overrides = {}) {
  return {
    machineType: 'n2-standard-2',
    region: 'europe-west1',
    zone,
    disks: [{ boot: true, sizeGb: 50, type: 'pd-balanced', image: 'projects/images/global/images/node' }],
    networkInterfaces: [{ subnetwork: 'nodes', disableExternalIP: true }],
    scheduling: { onHostMaintenance: 'MIGRATE' },
    tags: gceTags(cluster),
    ...overrides,
  };
}

const keys = generateKeyPairSync('rsa', { modulusLength: 2048 });

/** The fake lets an account into the project that its address names. */
export const serviceAccount = (overrides = {}) =>
  JSON.stringify({
    type: 'service_account',
    project_id: project,
    client_email: `nodes@${project}.iam.gserviceaccount.com`,
    private_key: keys.privateKey.export({ type: 'pkcs8', format: 'pem' }),
    ...overrides,
  });

export const gcpKeys = () => ({ serviceAccountJSON: serviceAccount() });

class Refusal {
  constructor(status, body) {
    Object.assign(this, { status, body });
  }
}

function refuse(status, reason, message) {
  throw new Refusal(status, { error: { code: status, message, errors: [{ domain: 'global', reason, message }] } });
}

function refuseGrant(description) {
  throw new Refusal(400, { error: 'invalid_grant', error_description: description });
}

export async function startFakeGce() {
  const faults = [];
  const operations = new Map();
  const gce = {
    /** Every instance ever begun. One that has gone has `goneAt`. */
    instances: [],
    /** `{action, query, body, token, project, zone}` for each request. */
    requests: [],
    createMs: 0,
    deleteMs: 0,
    readLagMs: 0,
    pageSize: 500,
    /** `{code, message}` that the next operations end with, one each. */
    operationErrors: [],
    skew: 0,
    now: () => Date.now() + gce.skew,
    sent: (action) => gce.requests.filter((request) => request.action === action),
    live: () => gce.instances.filter(({ goneAt = Infinity }) => goneAt > gce.now()),
    /** `fault` is `{status, reason, message}`, `{status, body}` or `lost-reply`. */
    failNext: (action, fault, times = 1) => faults.push({ action, fault, times }),
    plant(name, tags, fields = {}) {
      const id = String(gce.instances.length + 1);
      const instance = { id, name, project, zone, tags: { items: tags }, readyAt: 0, visibleAt: 0, ...fields };
      gce.instances.push(instance);
      return instance;
    },
  };

  const pathOf = (place, name) => `projects/${place.project}/zones/${place.zone}/instances/${name}`;
  const inZone = (place) => gce.live().filter((each) => each.project === place.project && each.zone === place.zone);
  const visible = (place) => inZone(place).filter(({ visibleAt }) => visibleAt <= gce.now());
  const find = (request) =>
    visible(request).find(({ name }) => name === request.name) ??
    refuse(404, 'notFound', `The resource '${pathOf(request, request.name)}' was not found`);

  function shown({ id, name, tags, labels, metadata, status, readyAt, isDeleting }, { fields }) {
    const usual = isDeleting ? 'STOPPING' : readyAt > gce.now() ? 'PROVISIONING' : 'RUNNING';
    const networkInterfaces = [{ networkIP: `10.0.${id >> 8}.${id & 255}` }];
    return { id, name, tags, labels, networkInterfaces, status: status ?? usual, ...(!fields && { metadata }) };
  }

  function begin(request, name, ms) {
    const operation = {
      name: `operation-${gce.now()}-${operations.size}`,
      operationType: request.action,
      targetLink: `https://www.googleapis.com/compute/v1/${pathOf(request, name)}`,
      requestId: request.query.requestId,
      endsAt: gce.now() + ms,
      failure: gce.operationErrors.shift(),
    };
    operations.set(operation.name, operation);
    return operation;
  }

  function progressOf({ endsAt, failure, requestId, ...operation }, isFirstAnswer = false) {
    if (isFirstAnswer || endsAt > gce.now()) return { ...operation, status: 'RUNNING' };
    return { ...operation, status: 'DONE', endTime: new Date(endsAt), error: failure && { errors: [failure] } };
  }

  function earlier({ query: { requestId } }) {
    if (requestId && !/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(requestId))
      refuse(400, 'invalid', 'Invalid requestId');
    const operation = requestId && [...operations.values()].find((each) => each.requestId === requestId);
    return operation ? progressOf(operation) : undefined;
  }

  const grant = (email) => ({ access_token: `access:${email}`, expires_in: 3600, token_type: 'Bearer' });
  const actions = {
    token({ body: { assertion } }) {
      const [header, claims, signature] = assertion.split('.');
      const signed = Buffer.from(`${header}.${claims}`);
      if (!verify('sha256', signed, keys.publicKey, Buffer.from(signature, 'base64url')))
        refuseGrant('Invalid JWT Signature.');
      return grant(JSON.parse(Buffer.from(claims, 'base64url')).iss);
    },
    exchange: ({ body: { subject_token: token } }) =>
      token.startsWith('valid-')
        ? grant(`pool@${project}.iam.gserviceaccount.com`)
        : refuseGrant(`Cannot parse ${token}`),
    impersonate: ({ name }) => ({ accessToken: `access:${name}`, expireTime: new Date(Date.now() + 3_600_000) }),
    get: (request) => shown(find(request), request.query),
    list(request) {
      // Every other page is empty, and has no `items` at all.
      const page = Number(request.query.pageToken ?? 0);
      const all = visible(request);
      const end = Math.ceil((page + 1) / 2) * gce.pageSize;
      const items = page % 2 ? [] : all.slice(end - gce.pageSize, end).map((each) => shown(each, request.query));
      const nextPageToken = end < all.length ? String(page + 1) : undefined;
      return { kind: 'compute#instanceList', items: items.length > 0 ? items : undefined, nextPageToken };
    },
    insert(request) {
      const repeated = earlier(request);
      if (repeated) return repeated;
      const { name, tags, labels, metadata, deletionProtection } = request.body;
      if (inZone(request).some((each) => each.name === name)) {
        refuse(409, 'alreadyExists', `The resource '${pathOf(request, name)}' already exists`);
      }
      const operation = begin(request, name, gce.createMs);
      const times = {
        readyAt: operation.endsAt,
        visibleAt: gce.now() + gce.readLagMs,
        goneAt: operation.failure && operation.endsAt,
      };
      gce.plant(name, tags.items, {
        project: request.project,
        zone: request.zone,
        labels,
        metadata,
        deletionProtection,
        ...times,
      });
      return progressOf(operation, true);
    },
    delete(request) {
      const repeated = earlier(request);
      if (repeated) return repeated;
      const instance = find(request);
      const resource = `The resource '${pathOf(request, instance.name)}'`;
      if (instance.deletionProtection)
        refuse(400, 'invalid', `${resource} cannot be deleted: it is protected against deletion`);
      if (instance.isDeleting || instance.readyAt > gce.now())
        refuse(400, 'resourceNotReady', `${resource} is not ready`);
      const operation = begin(request, instance.name, gce.deleteMs);
      if (!operation.failure) Object.assign(instance, { isDeleting: true, goneAt: operation.endsAt });
      return progressOf(operation, true);
    },
    operation: ({ name }) =>
      progressOf(
        operations.get(name) ??
          refuse(404, 'notFound', `The resource 'zones/${zone}/operations/${name}' was not found`),
      ),
  };

  function route(method, path) {
    const [, account] = /serviceAccounts\/(.+):generateAccessToken$/.exec(path) ?? [];
    const signIn = account ? 'impersonate' : { '/token': 'token', '/v1/token': 'exchange' }[path];
    if (signIn) return { action: signIn, name: account };
    const [, project, zone, kind, name] = /^\/compute\/v1\/projects\/([^/]+)\/zones\/([^/]+)\/(\w+)\/?(.*)/.exec(path);
    const action =
      kind === 'operations' ? 'operation' : { POST: 'insert', DELETE: 'delete', GET: name ? 'get' : 'list' }[method];
    return { action, project, zone, name };
  }

  function answer(request, fault) {
    if (fault?.reason) refuse(fault.status, fault.reason, fault.message ?? 'Refused');
    if (fault?.status) throw new Refusal(fault.status, fault.body);
    if (request.project && !request.token?.startsWith('access:')) refuse(401, 'authError', 'Invalid Credentials');
    if (request.project && !request.token.includes(`@${request.project}.`)) {
      refuse(403, 'forbidden', `Required 'compute.instances.${request.action}' permission`);
    }
    return actions[request.action](request);
  }

  const server = createServer(async (incoming, response) => {
    const { pathname, searchParams } = new URL(incoming.url, gce.url);
    const sent = await text(incoming).catch(() => undefined);
    if (sent === undefined) return;
    const request = {
      ...route(incoming.method, pathname),
      query: Object.fromEntries(searchParams),
      body: sent.startsWith('{') ? JSON.parse(sent) : Object.fromEntries(new URLSearchParams(sent)),
      token: incoming.headers.authorization?.replace('Bearer ', ''),
    };
    gce.requests.push(request);
    const entry = faults.find(({ action, times }) => action === request.action && times > 0);
    if (entry) entry.times--;
    try {
      const body = JSON.stringify(answer(request, entry?.fault));
      if (entry?.fault === 'lost-reply') incoming.socket.destroy();
      else response.end(body);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      response.writeHead(error.status).end(JSON.stringify(error.body));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(gce, {
    url: `http://127.0.0.1:${server.address().port}`,
    stop: () => server.close().closeAllConnections(),
  });
}
