/** V8's defaults spend memory freely, and would add about 30 MB to each of our processes. */
import { setFlagsFromString } from 'node:v8';
import type { Reconciler } from '../queue/ports.ts';

const busyFromPasses = 12;

/** Call it before the program's bulk is loaded, or the loading alone grows the young generation to its largest. */
export function keepHeapSmall(): void {
  // On a large machine V8 lets a heap grow to four times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=40');
  // The HTTP client's parser is WebAssembly, and optimizing it takes more memory than the whole heap.
  setFlagsFromString('--liftoff-only');
  setFlagsFromString('--semi-space-growth-factor=1');
}

/** Passes hold their objects across requests, so a busy worker with a small young generation spends its time copying them. */
export function growingWhenBusy(reconcile: Reconciler): Reconciler {
  let running = 0;
  let hasGrown = false;
  return (run) => {
    if (++running === busyFromPasses && !hasGrown) {
      hasGrown = true;
      setFlagsFromString('--semi-space-growth-factor=2');
    }
    return reconcile(run).finally(() => running--);
  };
}
