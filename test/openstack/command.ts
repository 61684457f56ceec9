/**
 * `npm run test:openstack`. The test runs in a network namespace that has only a loopback interface, so the services
 * can reach nothing but each other, and nothing else can reach them.
 */
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { unpackOpenStack } from './packages.ts';

unpackOpenStack();
const test = [process.execPath, '--import=tsx', fileURLToPath(new URL('driver.check.ts', import.meta.url))];
const script = 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"';
const { status, error } = spawnSync('unshare', ['--map-root-user', '--net', 'sh', '-c', script, 'sh', ...test], {
  stdio: 'inherit',
});
if (error) throw error;
process.exitCode = status ?? 1;
