export interface Membership {
  readonly redisUrl: string;
  readonly url: string;
  readonly token: string;
  readonly sinkToken: string;
  readonly cloudUrl: string;
  readonly adminKubeconfig: string;
  readonly controllerKubeconfig: string;
}

const listVariables = new Set(['MILLWRIGHT_NAMESPACE', 'MILLWRIGHT_PROVIDER']);

/**
 * The variables with which any command joins a sandbox. They include the controller flags, since a worker that is
 * started later must act as the sandbox's own do.
 */
export function sandboxEnvironment(sandbox: Membership, flags: readonly string[]): Record<string, string> {
  const env: Record<string, string> = {
    KUBECONFIG: sandbox.adminKubeconfig,
    MILLWRIGHT_REDIS_URL: sandbox.redisUrl,
    MILLWRIGHT_TOKEN: sandbox.token,
    MILLWRIGHT_SINK_TOKEN: sandbox.sinkToken,
    MILLWRIGHT_SINK_URL: `${sandbox.url}/watch`,
    MILLWRIGHT_CONTROL_KUBECONFIG: sandbox.controllerKubeconfig,
    MILLWRIGHT_TARGET_KUBECONFIG: sandbox.controllerKubeconfig,
    MILLWRIGHT_PROVIDER: `virtual=${sandbox.cloudUrl}`,
  };
  for (const [variable, value] of asVariables(flags)) {
    env[variable] = listVariables.has(variable) && env[variable] ? `${env[variable]},${value}` : value;
  }
  return env.MILLWRIGHT_NAMESPACE ? env : { MILLWRIGHT_ALL_NAMESPACES: 'true', ...env };
}

function asVariables(flags: readonly string[]): [variable: string, value: string][] {
  return flags.flatMap((word, index): [string, string][] => {
    const [, name, attached] = /^--?([a-z][\w-]*)(?:=(.*))?$/s.exec(word) ?? [];
    if (!name) return [];
    const next = flags[index + 1];
    const value = attached ?? (next === undefined || next.startsWith('-') ? 'true' : next);
    return [[`MILLWRIGHT_${name.toUpperCase().replaceAll('-', '_')}`, value]];
  });
}
