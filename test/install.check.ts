/**
 * Checks the ways in which people get Millwright: a fresh clone, `npm pack`, and a git URL. Each installs every
 * dependency, which is too slow for `npm test`. It checks what is committed: `npm run test:install`.
 */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import t from 'tap';
import { cloudAt } from './support/cloud.ts';
import { isAlive, repository, run, workspace } from './support/processes.ts';
import { until } from './support/until.ts';

const timeout = 500_000;
const { dir } = workspace(t);

async function succeed(program, args, cwd) {
  const { code, stdout, stderr } = await run(program, args, { cwd, timeout });
  if (code !== 0) throw new Error(`${program} ${args.join(' ')}: ${stderr}`);
  return stdout.trim();
}

/** Starts a sandbox with this shell command, uses it as a newcomer would, and stops it. */
async function tryOut(t, cwd, command, env) {
  const { children } = workspace(t);
  const shell = children.start('start', { program: 'sh', args: ['-c', `cd "$0" && exec ${command}`, cwd], env });
  const hasSettled = (text) => text.includes('Ctrl-C') || !shell.isRunning();
  const output = await until(
    'it is ready',
    () => stripVTControlCharacters(readFileSync(shell.logFile, 'utf8')),
    hasSettled,
    { timeout },
  );
  t.equal(output.match(/ Running$/gm)?.length, 3, 'the example runs', { output });

  const infoFile = join(cwd, '.sandbox/sandbox.json');
  const info = JSON.parse(readFileSync(infoFile, 'utf8'));
  await succeed('sh', ['-c', /^ +(.* scale .*)$/m.exec(output)[1]]);
  await until(
    'the printed command has given five VMs',
    () => cloudAt(info.cloudUrl).liveVms(),
    (vms) => vms.length === 5,
  );
  for (const path of ['/', '/queues', '/metrics']) {
    const { status } = await fetch(info.url + path, { headers: { authorization: `Bearer ${info.token}` } });
    t.equal(status, 200, `${path} is served`);
  }

  // A terminal's Ctrl-C reaches the sandbox itself, and not only npm.
  process.kill(Number(await succeed('ps', ['-o', 'ppid=', '-p', String(info.pids.etcd)])), 'SIGINT');
  t.equal(await shell.ended, 0);
  t.same(Object.values(info.pids).flat().filter(isAlive), [], 'no process is left');
  t.notOk(existsSync(infoFile));
}

async function installAndTry(t, name, source) {
  const project = join(dir, name);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{}');
  await succeed('npm', ['install', source], project);
  await tryOut(t, project, 'node_modules/.bin/millwright sandbox');
}

const clone = join(dir, 'clone');
await succeed('git', ['clone', repository, clone]);

await t.test('npm start is all that a fresh clone with an empty cache needs', (t) =>
  tryOut(t, clone, 'npm start', { XDG_CACHE_HOME: join(dir, 'cache') }),
);

await t.test('the packed package runs outside the checkout', async (t) => {
  const tarball = (await succeed('npm', ['pack', '--pack-destination', dir], clone)).split('\n').at(-1);
  await installAndTry(t, 'from-tarball', join(dir, tarball));
});

await t.test('so does one installed from a git URL', (t) =>
  installAndTry(t, 'from-git', `git+${pathToFileURL(clone)}`),
);
