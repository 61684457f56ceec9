import t from 'tap';
import { repository, run } from '../../support/processes.ts';

for (const logFormat of ['json', 'text']) {
  t.test(`a cloud's error cannot drive the terminal that shows a ${logFormat} log`, async (t) => {
    const script = `
      const { openLog } = await import('./hosts/log.ts');
      (await openLog({ logFormat: '${logFormat}' })).warn({ cause: 'a\\u001b[2Jb\\u009b2Jc\\u202ed' }, 'pass failed');`;
    const args = ['--import=tsx', '--input-type=module', '--eval', script];
    const { stderr } = await run(process.execPath, args, { cwd: repository });
    t.match(stderr, /u001b.*u009b.*u202e/);
    t.match(stderr.trim(), /^[ -~]+$/);
  });
}
