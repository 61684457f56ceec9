/** Debian's OpenStack packages, unpacked into a cache. They are never installed, so no system service starts. */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const packages = [
  ...['keystone', 'glance', 'placement', 'neutron', 'nova', 'cinder'].map((service) => `python3-${service}`),
  ...['glance', 'neutron', 'nova', 'cinder'].map((service) => `${service}-common`),
];

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'millwright', 'openstack');

/** Stands for `/` to the packages' files. */
export const packageRoot = join(cache, 'root');

export function unpackOpenStack() {
  const complete = join(cache, '.complete');
  if (existsSync(complete)) return;
  if (!existsSync('/etc/debian_version'))
    throw new Error("This test needs Debian 12, for Debian's OpenStack packages.");
  console.log(`Fetching OpenStack from Debian into ${cache} (first run only)`);
  const [archives, lists] = [join(cache, 'archives'), join(cache, 'lists')];
  for (const dir of [archives, lists]) mkdirSync(join(dir, 'partial'), { recursive: true });
  // With folders of its own, apt needs no root and leaves the system's state alone.
  const options = [
    `Dir::Cache=${cache}`,
    `Dir::State::lists=${lists}`,
    'Debug::NoLocking=1',
    'APT::Sandbox::User=root',
  ];
  const apt = (...args) =>
    execFileSync('apt-get', [...options.flatMap((option) => ['-o', option]), '-qq', ...args], { stdio: 'inherit' });
  apt('update');
  apt('install', '--download-only', '--no-install-recommends', '-o', `Dir::Cache::archives=${archives}`, ...packages);
  for (const file of readdirSync(archives).filter((name) => name.endsWith('.deb'))) {
    execFileSync('dpkg-deb', ['--extract', join(archives, file), packageRoot]);
  }
  for (const dir of [archives, lists]) rmSync(dir, { recursive: true });
  writeFileSync(complete, '');
}
