/** The worker function: one bounded run for each invocation. */
import { type KubeConfig, parseKubeconfig } from '../kube/client/kubeconfig.ts';
import { type BoundedRunResult, runUntil } from '../queue/bounded-run.ts';
import { keptWarm, requiredVariable } from './lambda.ts';
import { readSecret } from './lambda-secrets.ts';
import { prepareWork } from './work.ts';

/** Left for releasing locks and returning, since Lambda kills a function at its timeout without warning. */
const marginMs = 2000;

const readKubeconfig = async (id: string): Promise<KubeConfig> =>
  parseKubeconfig(await readSecret(id), `the secret ${id}`);

const open = keptWarm(async (host) => {
  const targetId = process.env.MILLWRIGHT_TARGET_KUBECONFIG_SECRET;
  const [control, target] = await Promise.all([
    readKubeconfig(requiredVariable('MILLWRIGHT_CONTROL_KUBECONFIG_SECRET')),
    targetId ? readKubeconfig(targetId) : undefined,
  ]);
  return { host, options: await prepareWork(host, { control, target }) };
});

export async function worker(
  _event: unknown,
  context: { getRemainingTimeInMillis(): number },
): Promise<BoundedRunResult> {
  const { host, options } = await open();
  const deadline = Date.now() + context.getRemainingTimeInMillis() - marginMs;
  const result = await runUntil(host.backend, { ...options, deadline });
  host.log.info(result, 'the run is over');
  return result;
}
