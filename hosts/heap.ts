/** V8's defaults spend memory freely, and would add about 30 MB to each of our processes. */
import { setFlagsFromString } from 'node:v8';

/** Call it before the program's bulk is loaded, or the loading alone grows the young generation to its largest. */
export function keepHeapSmall(): void {
  // On a large machine V8 lets a heap grow to four times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=40');
  // The HTTP client's parser is WebAssembly, and optimizing it takes more memory than the whole heap.
  setFlagsFromString('--liftoff-only');
  setFlagsFromString('--semi-space-growth-factor=1');
}

/** Passes hold their objects across requests, so a busy worker would otherwise spend its time copying them. */
export function letYoungGenerationGrow(): void {
  setFlagsFromString('--semi-space-growth-factor=2');
}
