/** Hooks are Machine annotations that hold a step of its deletion until their owner removes them. */
import type { Labels } from '../kinds/meta.ts';

const domain = 'hook.machine.sapcloud.io';

/** What follows the prefix is the hook's name. */
export const hookPrefixes = { preDrain: `pre-drain.${domain}/`, preTerminate: `pre-terminate.${domain}/` } as const;

export function isHook(key: string): boolean {
  return Object.values(hookPrefixes).some((prefix) => key.startsWith(prefix));
}

/** A template may hold a null, as a YAML key without a value gives. */
export function hooksIn(annotations: Labels | undefined): Labels {
  const hooks = Object.entries(annotations ?? {}).filter(([key]) => isHook(key));
  return Object.fromEntries(hooks.map(([key, value]) => [key, value ?? '']));
}

export function withoutHooks(annotations: Labels | undefined): Labels {
  return Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => !isHook(key)));
}
