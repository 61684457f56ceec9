import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import t from 'tap';
import { findPrograms, sandboxPackages } from '../../sandbox/programs.ts';
import { millwright, repository, run, workspace } from '../support/processes.ts';

// The package's commands, linked as npm links them.
const { dir } = workspace(t);
const { bin } = JSON.parse(readFileSync(join(repository, 'package.json'), 'utf8'));
for (const [name, path] of Object.entries(bin)) symlinkSync(join(repository, path), join(dir, name));
const env = { PATH: [dir, process.env.PATH].join(delimiter) };

t.test('bash completes commands, flags and their values', async (t) => {
  const complete = async (line) => {
    const script = `source <(millwright completion bash)
      COMP_LINE=$1 COMP_POINT=\${#1} COMP_WORDS=($1) COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
      $(complete -p millwright | grep -o '__[a-z_]*'); echo "\${COMPREPLY[@]}"`;
    return (await run('bash', ['-c', script, 'bash', line], { env })).stdout.trim();
  };
  t.equal(await complete('millwright rollout res'), 'restart resume');
  t.equal(await complete('millwright rollout undo --to'), '--to-revision');
  t.equal(await complete('millwright status --output j'), 'json');
});

t.test('there are scripts for zsh and fish, and none for an unknown shell', async (t) => {
  t.match(await millwright(['completion', 'zsh']), { code: 0, stdout: /^#compdef millwright/ });
  t.match(await millwright(['completion', 'fish']), { code: 0, stdout: /complete -c millwright/ });
  t.match(await millwright(['completion', 'dos']), { code: 1, stderr: /zsh, bash, fish/ });
});

t.test('kubectl runs it as a plugin', async (t) => {
  const { kubectl } = await findPrograms(sandboxPackages);
  t.match(await run(kubectl, ['millwright', 'rollout', '--help'], { env }), { code: 0, stdout: /undo/ });
});
