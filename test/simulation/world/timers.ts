import type { Timeline } from './timeline.ts';

const real = { setTimeout, clearTimeout };

class VirtualTimeout {
  isCleared = false;

  unref(): this {
    return this;
  }
}

/**
 * Puts `setTimeout` on the virtual clock until the function that it gives is called, so that the deadline of a cloud
 * call passes in virtual time. The caller must not yield to the event loop meanwhile.
 */
export function borrowTimers(timeline: Timeline): () => void {
  Object.assign(globalThis, {
    setTimeout(fire: () => void, ms = 0): VirtualTimeout {
      const timeout = new VirtualTimeout();
      timeline.after(ms, () => timeout.isCleared || fire());
      return timeout;
    },
    clearTimeout(timeout: VirtualTimeout | NodeJS.Timeout | undefined): void {
      if (timeout instanceof VirtualTimeout) timeout.isCleared = true;
      else real.clearTimeout(timeout);
    },
  });
  return () => void Object.assign(globalThis, real);
}
