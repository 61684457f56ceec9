import { Command } from 'commander';
import { listenerFlags } from '../hosts/flags/host-flags.ts';
import { addHostFlags } from '../hosts/options.ts';

export type Variables = Readonly<Record<string, string>>;

export interface SandboxAccess {
  readonly redisUrl: string;
  readonly url: string;
  readonly token: string;
  readonly sinkToken: string;
  readonly cloudUrl: string;
  readonly adminKubeconfig: string;
  readonly controllerKubeconfig: string;
}

/** Checks the controller flags and turns them into variables, so that a worker started later acts as the first do. */
export function variablesFor(flags: readonly string[]): Variables {
  const command = addHostFlags(new Command('millwright sandbox --'));
  const reserved = ['--redis-url', ...listenerFlags().map(({ long }) => long)];
  const variables: Record<string, string> = {};
  for (const option of command.options) {
    const { envVar = '', long } = option;
    command.on(`option:${option.name()}`, (text: string | null) => {
      if (reserved.includes(long)) throw new Error(`the sandbox sets ${long} itself`);
      const isList = Array.isArray(command.getOptionValue(option.attributeName()));
      variables[envVar] = joined(isList ? variables[envVar] : undefined, text ?? 'true');
    });
  }
  command.parse(flags, { from: 'user' });
  return variables;
}

/** The variables with which any command joins a sandbox. */
export function sandboxEnvironment(sandbox: SandboxAccess, given: Variables): Variables {
  return {
    KUBECONFIG: sandbox.adminKubeconfig,
    MILLWRIGHT_REDIS_URL: sandbox.redisUrl,
    MILLWRIGHT_TOKEN: sandbox.token,
    MILLWRIGHT_SINK_TOKEN: sandbox.sinkToken,
    MILLWRIGHT_SINK_URL: sandbox.url,
    MILLWRIGHT_CONTROL_KUBECONFIG: sandbox.controllerKubeconfig,
    MILLWRIGHT_TARGET_KUBECONFIG: sandbox.controllerKubeconfig,
    MILLWRIGHT_ALL_NAMESPACES: String(!given.MILLWRIGHT_NAMESPACE),
    ...given,
    MILLWRIGHT_PROVIDER: joined(`virtual=${sandbox.cloudUrl}`, given.MILLWRIGHT_PROVIDER),
  };
}

const joined = (...items: (string | undefined)[]): string => items.filter(Boolean).join(',');
