import t from 'tap';
import { DriverError } from '../../../providers/errors.ts';
import { secretData } from '../../support/builders.ts';
import { name, scene } from './scenes.ts';

const userData = '#!/bin/sh\nlogin "zebra-quilt-77"\njoin --token <<BOOTSTRAP_TOKEN>> --name <<MACHINE_NAME>>\n';

t.test("what a provider quotes of a machine's user data never reaches the Machine", async (t) => {
  for (const [form, quote] of Object.entries({
    JSON: JSON.stringify,
    'one line': (text) => text.split('\n')[1],
    'the line with the token': (text) => text.split('\n')[2],
    URL: encodeURIComponent,
  })) {
    const { world, calls, machine, operation, untilPhase } = await scene({
      secret: { data: secretData({ userData }) },
    });
    const said = ({ secret }) => `Quota exceeded for ${name}: ${quote(String(secret.userData))}`;
    world.cloud.script(
      'create',
      (request) => Promise.reject(new DriverError('Unavailable', said(request), { lastKnownState: said(request) })),
      async (request, usual) => ({ ...(await usual()), lastKnownState: `made. ${said(request)}` }),
    );
    await untilPhase('CrashLoopBackOff');
    t.match(operation().description, `Quota exceeded for ${name}: `, 'the rest of the message stays');
    const failed = JSON.stringify(machine());
    await untilPhase('Running');
    t.match(machine().status.lastKnownState, /^made\. .*\[redacted]/s);
    const [, token] = /\.(\w{16}) /.exec(calls('create')[0].body.secret.userData);
    t.notMatch(failed + JSON.stringify(machine()), new RegExp(`zebra|quilt|${token}`), form);
  }
});
