/** The least that each service needs to run on SQLite, with no hypervisor, switch or disk behind it. */
import { join } from 'node:path';
import { packageRoot } from './packages.ts';

export const region = 'RegionOne';
export const adminPassword = 'not-a-real-admin-password';

/** Neutron's test driver binds the ports of a host with this name. */
const host = 'host-bridge-filter';

export function configurationOf(service, { dir, ports }) {
  const authUrl = `http://127.0.0.1:${ports.keystone}/v3`;
  const admin = {
    auth_type: 'password',
    auth_url: authUrl,
    username: 'admin',
    password: adminPassword,
    project_name: 'admin',
    user_domain_id: 'default',
    project_domain_id: 'default',
    region_name: region,
  };
  const sqlite = (name) => ({ connection: `sqlite:///${join(dir, name)}.db`, sqlite_synchronous: false });
  const shared = (file) => join(packageRoot, `usr/share/${service}-common`, file);
  const port = ports[service];
  const own = {
    keystone: {
      identity: { password_hash_rounds: 4 },
      fernet_tokens: { key_repository: join(dir, 'keys') },
      fernet_receipts: { key_repository: join(dir, 'keys') },
    },
    placement: { placement_database: { ...sqlite('placement'), sync_on_startup: true } },
    glance: {
      DEFAULT: { bind_host: '127.0.0.1', bind_port: port, workers: 0 },
      paste_deploy: { flavor: 'keystone', config_file: shared('glance-api-paste.ini') },
      glance_store: { filesystem_store_datadir: join(dir, 'images') },
    },
    neutron: {
      DEFAULT: {
        bind_host: '127.0.0.1',
        bind_port: port,
        api_workers: 0,
        api_paste_config: shared('api-paste.ini'),
        core_plugin: 'ml2',
        dhcp_agent_notification: false,
        notify_nova_on_port_status_changes: false,
        notify_nova_on_port_data_changes: false,
      },
      ml2: { type_drivers: 'local', mechanism_drivers: 'test', extension_drivers: 'port_security' },
    },
    nova: {
      DEFAULT: {
        my_ip: '127.0.0.1',
        enabled_apis: 'osapi_compute',
        osapi_compute_listen: '127.0.0.1',
        osapi_compute_listen_port: port,
        compute_driver: 'fake.FakeDriver',
        vif_plugging_timeout: 0,
        block_device_allocate_retries_interval: 1,
      },
      // Few enough that the test's servers take several pages.
      api: { max_limit: 2 },
      api_database: sqlite('nova-api'),
      wsgi: { api_paste_config: shared('api-paste.ini') },
      vnc: { enabled: false },
      placement: admin,
      neutron: admin,
      service_user: { ...admin, send_service_user_token: true },
    },
    cinder: {
      DEFAULT: {
        my_ip: '127.0.0.1',
        osapi_volume_listen: '127.0.0.1',
        osapi_volume_listen_port: port,
        api_paste_config: shared('api-paste.ini'),
        resource_query_filters_file: join(packageRoot, 'etc/cinder/resource_filters.json'),
        enabled_backends: 'fake',
        glance_api_servers: `http://127.0.0.1:${ports.glance}`,
      },
      fake: { volume_driver: 'cinder.tests.fake_driver.FakeLoggingVolumeDriver', target_helper: 'fake' },
      nova: admin,
    },
  }[service];
  const sections = {
    database: sqlite(service),
    oslo_concurrency: { lock_path: dir },
    keystone_authtoken: { ...admin, www_authenticate_uri: authUrl, service_token_roles: 'admin' },
    ...own,
    DEFAULT: { host, state_path: dir, transport_url: 'fake:/', use_stderr: true, ...own.DEFAULT },
  };
  const lines = Object.entries(sections).flatMap(([name, options]) => [
    `[${name}]`,
    ...Object.entries(options).map(([key, value]) => `${key} = ${value}`),
  ]);
  return `${lines.join('\n')}\n`;
}
