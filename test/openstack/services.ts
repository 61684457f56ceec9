/** Starts Keystone, Placement, Glance, Neutron, Cinder and Nova, and gives a project what its machines need. */
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { freePort } from '../../sandbox/ports.ts';
import { logIn } from '../support/openstack-client.ts';
import { workspace } from '../support/processes.ts';
import { adminPassword, configurationOf, region } from './configuration.ts';
import { packageRoot } from './packages.ts';

/** As clouds list them: some with a version, some without. */
const catalog = {
  placement: { type: 'placement', path: '' },
  glance: { type: 'image', path: '' },
  neutron: { type: 'network', path: '' },
  cinder: { type: 'volumev3', path: '/v3/%(project_id)s' },
  nova: { type: 'compute', path: '/v2.1' },
};

const publicKey = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f test';

function launch({ dir, children }, ports, service) {
  const file = join(dir, `${service}.conf`);
  writeFileSync(file, configurationOf(service, { dir, ports }));
  const libraries = readdirSync(join(packageRoot, 'usr/lib'))
    .filter((name) => name.endsWith('-linux-gnu'))
    .flatMap((name) => ['', 'blas', 'lapack'].map((folder) => join(packageRoot, 'usr/lib', name, folder)));
  const child = children.start(service, {
    program: '/usr/bin/python3',
    args: [fileURLToPath(new URL('serve.py', import.meta.url)), service, file, String(ports[service])],
    env: {
      PACKAGE_ROOT: packageRoot,
      LD_LIBRARY_PATH: libraries.join(':'),
      ADMIN_PASSWORD: adminPassword,
      REGION: region,
      HOME: dir,
    },
  });
  return children.ready(child, async () => Boolean(await fetch(`http://127.0.0.1:${ports[service]}/`)));
}

/** A member of a project, with no more rights than a cloud's customer has. */
async function addMember(admin, secret) {
  const { username: name, password } = secret;
  const { project } = await admin('identity', 'POST /projects', { project: { name } });
  const { user } = await admin('identity', 'POST /users', { user: { name, password } });
  const { roles } = await admin('identity', 'GET /roles?name=member');
  await admin('identity', `PUT /projects/${project.id}/users/${user.id}/roles/${roles[0].id}`);
  return logIn(secret);
}

async function furnish(admin, member) {
  for (const [name, vcpus] of Object.entries({ tiny: 1, small: 2, medium: 4, enormous: 5000 })) {
    await admin('compute', 'POST /flavors', { flavor: { name, vcpus, ram: 512, disk: 1 } });
  }
  await admin('compute', `PUT /os-quota-sets/${member.projectId}`, { quota_set: { cores: -1, instances: 20 } });
  await admin('volumev3', 'POST /types', { volume_type: { name: 'fast' } });
  const image = await member('image', 'POST /v2/images', {
    name: 'linux',
    disk_format: 'raw',
    container_format: 'bare',
  });
  await member('image', `PUT /v2/images/${image.id}/file`, Buffer.alloc(1024));
  await member('compute', 'POST /os-keypairs', { keypair: { name: 'nodes', public_key: publicKey } });
  await member('network', 'POST /v2.0/security-groups', { security_group: { name: 'nodes' } });
  const networks = {};
  for (const [name, cidr] of Object.entries({ nodes: '10.250.0.0/24', storage: '10.251.0.0/24' })) {
    const { network } = await member('network', 'POST /v2.0/networks', { network: { name } });
    const { subnet } = await member('network', 'POST /v2.0/subnets', {
      subnet: { network_id: network.id, cidr, ip_version: 4 },
    });
    networks[name] = { id: network.id, subnetId: subnet.id };
  }
  return { imageId: image.id, networks };
}

export async function startOpenStack(t) {
  const place = workspace(t);
  const ports = { keystone: await freePort() };
  await launch(place, ports, 'keystone');
  const authURL = `http://127.0.0.1:${ports.keystone}/v3`;
  const asAdmin = { authURL, username: 'admin', tenantName: 'admin', password: adminPassword };
  const registrar = await logIn(asAdmin);
  for (const [name, { type, path }] of Object.entries(catalog)) {
    ports[name] = await freePort();
    const { service } = await registrar('identity', 'POST /services', { service: { name, type } });
    const url = `http://127.0.0.1:${ports[name]}${path}`;
    await registrar('identity', 'POST /endpoints', {
      endpoint: { service_id: service.id, interface: 'public', region_id: region, url },
    });
  }
  // In this order and one at a time: Nova reports its host to Placement as it starts.
  for (const name of Object.keys(catalog)) await launch(place, ports, name);

  // This token's catalog has every service.
  const admin = await logIn(asAdmin);
  const secret = {
    authURL,
    domainName: 'Default',
    tenantName: 'shoot',
    username: 'shoot',
    password: 'Kq7!not-a-real-pw',
  };
  const member = await addMember(admin, secret);
  return { admin, member, secret, ...(await furnish(admin, member)) };
}
