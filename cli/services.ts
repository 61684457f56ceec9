import type { Services } from '../functions/runtime/services.ts';

type Stores = Pick<Services, 'random' | 'notes' | 'waker' | 'history' | 'entries' | 'log' | 'meter'>;

/** For a command that runs reconcilers' code by itself. It is over before any note would expire. */
export function servicesWithoutRedis(): Stores {
  const notes = new Map<string, string>();
  const ignore = (): void => {};
  return {
    random: { fraction: Math.random },
    notes: {
      get: async (name) => notes.get(name),
      getMany: async (names) => names.map((name) => notes.get(name)),
      set: async (name, value) => void notes.set(name, value),
      claim: async (name, value) => !notes.has(name) && Boolean(notes.set(name, value)),
      remove: async (name) => void notes.delete(name),
    },
    waker: { wake: async () => {} },
    history: { add: async () => {}, read: async () => [] },
    entries: { getMany: async (keys) => keys.map(() => undefined), scan: async function* () {} },
    log: { debug: ignore, info: ignore, warn: ignore, error: ignore },
    meter: { count: ignore, observe: ignore, set: ignore },
  };
}
