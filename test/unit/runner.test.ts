import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { excerptOf, verdictOn } from '../runner/verdict.ts';
import { repository, run, workspace } from '../support/processes.ts';

const { dir } = workspace(t);
const passing = "await t.test('fine', async (t) => t.ok(true));";

async function runFile(body) {
  const file = join(dir, 'case.mjs');
  writeFileSync(file, `import t from '${join(repository, 'node_modules/tap/dist/esm/index.js')}';\n${body}`);
  return run(process.execPath, [file], { env: { TAP_GREP: undefined, TAP_BAIL: undefined } });
}

for (const [what, body, expected] of [
  ['passes and skips', `${passing} t.test('no', { skip: 'why' }, () => {});`, { passed: 1, failed: 0, skipped: 1 }],
  ['exits with 0 before its end', `${passing} process.reallyExit(0);`, { passed: 1, failed: 1 }],
  ['throws after its last test', `${passing} t.end(); setTimeout(() => JSON.parse(''), 50);`, { failed: 1 }],
  ['tests nothing', '', { passed: 0, failed: 1 }],
]) {
  t.test(`the runner judges a file that ${what}`, async (t) => {
    const { stdout, code } = await runFile(body);
    t.match(verdictOn(stdout, code), expected);
  });
}

t.test('the runner shows a failed assertion, and nothing of what passed', async (t) => {
  const { stdout, code } = await runFile(`${passing} t.test('broken', async (t) => t.equal(41, 42));`);
  t.same(verdictOn(stdout, code), { passed: 1, failed: 1, skipped: 0 });
  t.match(excerptOf(stdout), /-42\s+\+41.*not ok 2 - broken/s);
  t.notMatch(excerptOf(stdout), /ok 1 - fine/);
});
