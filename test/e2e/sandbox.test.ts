import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { findPrograms, sandboxPackages } from '../../sandbox/programs.ts';
import { bundle, millwright, repository, run, workspace } from '../support/processes.ts';
import { until } from '../support/until.ts';

await findPrograms(sandboxPackages);

/** etcd, the API server and the sandbox itself have its directory on their command lines. */
async function processesIn(dir) {
  const { stdout } = await run('ps', ['-A', '-ww', '-o', 'pid=,args=']);
  return stdout.split('\n').filter((line) => line.includes(dir));
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGKILL']) {
  await t.test(`${signal} during boot leaves no process`, async (t) => {
    const { dir, children } = workspace(t);
    const sandbox = children.start('sandbox', { program: process.execPath, args: [bundle, 'sandbox', '--dir', dir] });
    await until(
      'the API server has been started',
      () => processesIn(dir),
      (lines) => lines.length >= 3,
    );

    t.equal(await sandbox.kill(signal), signal === 'SIGKILL' ? signal : 0);
    if (signal === 'SIGKILL') await until('its children have ended', async () => (await processesIn(dir)).length === 0);
    t.same(await processesIn(dir), []);
    t.notOk(existsSync(join(dir, 'sandbox.json')));
  });
}

await t.test('CRD files are read however they were saved, and a missing kind is named', async (t) => {
  const { dir } = workspace(t);
  const crds = join(dir, 'crds');
  mkdirSync(crds);
  const savings = [
    (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
    (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
    (text) => `\ufeff${text}`,
  ];
  const shipped = join(repository, 'deploy/crds');
  // The kind that is left out is the last to be checked, so the others must have been read.
  for (const [index, file] of readdirSync(shipped)
    .filter((name) => !name.startsWith('machines.'))
    .entries()) {
    writeFileSync(
      join(crds, file),
      savings[index % savings.length](readFileSync(join(shipped, file), 'utf8').replaceAll('\n', '\r\n')),
    );
  }
  const result = await millwright(['sandbox', '--dir', dir, '--crds', crds]);
  t.match(result, { code: 1, stderr: 'does not define machines.machine.sapcloud.io' });
  t.same(await processesIn(dir), []);
});

await t.test('bad options are refused before anything starts', async (t) => {
  const { dir } = workspace(t);
  for (const [args, stderr] of [
    [['--workers', 'many'], /--workers.*whole number/],
    [['--events', 'smoke'], /--events.*watch, admission/],
    [['--crds', join(dir, 'absent')], /--crds.*no such directory/],
    [['--', '--machine-helth-timeout=1s'], /unknown option '--machine-helth-timeout/],
    [['--', '--machine-health-timeout', 'soon'], /--machine-health-timeout.*soon/],
  ]) {
    t.match(await millwright(['sandbox', '--dir', dir, ...args]), { code: 1, stdout: /^$/, stderr }, args.join(' '));
  }
});

/** An environment with nothing on PATH but, if given, an installer that runs this script. */
function bareMachine(dir, installer) {
  const bin = join(dir, 'bin');
  mkdirSync(bin);
  if (installer) {
    writeFileSync(join(bin, 'micromamba'), `#!/bin/sh\nPATH=/usr/bin:/bin\n${installer}\n`);
    chmodSync(join(bin, 'micromamba'), 0o755);
  }
  return { env: { PATH: bin, KUBEBUILDER_ASSETS: '', XDG_CACHE_HOME: join(dir, 'cache') } };
}

await t.test('with no programs and no installer, it says what to install', async (t) => {
  const { dir } = workspace(t);
  const result = await millwright(['sandbox', '--dir', dir], bareMachine(dir));
  t.match(result, { code: 1, stderr: /Cannot find etcd, kube-apiserver, kubectl, redis-server.*Install micromamba/s });
});

await t.test('two sandboxes that start at once fetch each package once', async (t) => {
  const { dir } = workspace(t);
  const installs = join(dir, 'installs');
  const machine = bareMachine(dir, `for spec; do :; done; echo "$spec" >> '${installs}'; sleep 0.1; mkdir -p "$4/bin"`);
  const results = await Promise.all(
    ['a', 'b'].map((name) => millwright(['sandbox', '--dir', join(dir, name)], machine)),
  );
  t.same(readFileSync(installs, 'utf8').trim().split('\n'), Object.values(sandboxPackages));
  // This installer leaves no programs, so both get as far as running the first.
  for (const result of results) t.match(result, { code: 1, stderr: /Cannot run .*cache.*redis-server/ });
});

await t.test('a failed download is tried again by the next run', async (t) => {
  const { dir } = workspace(t);
  const machine = bareMachine(dir, 'mkdir -p "$4/bin"; echo "no network" >&2; exit 1');
  for (const attempt of ['first', 'second']) {
    const result = await millwright(['sandbox', '--dir', dir], machine);
    t.match(result, { code: 1, stderr: /no network.*could not install etcd/s }, attempt);
  }
});
