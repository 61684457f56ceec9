/** Hooks are Machine annotations that hold a step of its deletion until their owner removes them. */
import type { Labels } from '../kinds/meta.ts';

export const hookDomain = 'hook.machine.sapcloud.io';

/** What follows the prefix is the hook's name. */
export const hookPrefixes = {
  preDrain: `pre-drain.${hookDomain}/`,
  preTerminate: `pre-terminate.${hookDomain}/`,
} as const;

export function isHook(key: string): boolean {
  return Object.values(hookPrefixes).some((prefix) => key.startsWith(prefix));
}

export function hooksIn(annotations: Labels | undefined): Labels {
  return Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => isHook(key)));
}

export function withoutHooks(annotations: Labels | undefined): Labels {
  return Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => !isHook(key)));
}
