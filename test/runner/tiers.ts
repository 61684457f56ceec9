export const tiers = ['quick', 'e2e', 'slow'] as const;
export type Tier = (typeof tiers)[number];

/** The one flow on a real API server that the quick tier runs. */
const quickFlow = 'test/e2e/main-job.test.ts';

/** Every test file has a tier, wherever it lies, so that none can be left out. */
export function tierOf(file: string): Tier {
  if (file === quickFlow || /^test\/(unit|simulation)\//.test(file)) return 'quick';
  return /^test\/(slow|chaos)\//.test(file) ? 'slow' : 'e2e';
}
