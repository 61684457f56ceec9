import t from 'tap';
import { bootstrapTokens, replaceUnhealthy, scaleUpAndDown } from '../support/main-job.ts';
import { startSandbox } from '../support/sandbox.ts';
import { upstreamCrds } from '../support/upstream.ts';

const noPoll = '--poll-period=1h';

for (const { name, options } of [
  {
    name: `watch events alone do the main job, on ${upstreamCrds ? "upstream's" : 'our'} CRDs`,
    options: { events: 'watch', flags: [noPoll], crds: upstreamCrds },
  },
  { name: 'admission alone does the main job', options: { events: 'admission', flags: [noPoll] } },
  { name: 'the poll alone does the main job', options: { events: 'none', flags: ['--poll-period=500ms'] } },
]) {
  await t.test(name, async (t) => {
    const sandbox = await startSandbox(t, options);
    await Promise.all([scaleUpAndDown(t, sandbox), replaceUnhealthy(t, sandbox)]);
    t.same(await bootstrapTokens(sandbox), []);

    const hooks = await sandbox.kubectl(['get', 'validatingwebhookconfigurations', '-o=name']);
    t.equal(hooks.stdout !== '', options.events === 'admission', 'admission is registered only if asked for');
    t.equal('relay' in sandbox.pids, options.events === 'watch', 'the relay runs only if asked for');
  });
}
