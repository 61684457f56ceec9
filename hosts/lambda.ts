/** What the cloud functions share: a host that is opened by the first invocation and kept for the next ones. */
import { minute } from '../kube/kinds/duration.ts';
import { openBackend } from '../queue/redis/backend.ts';
import { type Host, openHost } from './host.ts';
import { readFlags } from './lambda-secrets.ts';
import { parseHostOptions } from './options.ts';

/**
 * After this long an instance starts afresh. That picks up rotated secrets, and drops connections before a NAT gateway
 * does so silently, which takes 350 seconds of a frozen instance.
 */
const lifetimeMs = 5 * minute;

/** Lambda gives an instance one invocation at a time, so nothing is in use when it is closed. */
export function keptWarm<T>(build: (host: Host) => Promise<T>): () => Promise<T> {
  let warm: { host: Host; built: T; until: number } | undefined;
  const discard = ({ backend }: Host): void => void backend.close().catch(() => undefined);

  return async () => {
    if (warm && Date.now() < warm.until) return warm.built;
    if (warm) discard(warm.host);
    warm = undefined;

    const host = await openHost(
      parseHostOptions(await readFlags(requiredVariable('MILLWRIGHT_SETTINGS_SECRET'))),
      openBackend,
    );
    try {
      warm = { host, built: await build(host), until: Date.now() + lifetimeMs };
      return warm.built;
    } catch (error) {
      discard(host);
      throw error;
    }
  };
}

export function requiredVariable(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`set ${name} in the function's environment`);
  return value;
}
