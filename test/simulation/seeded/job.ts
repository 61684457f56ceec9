/** The process behind a `Runner`. */
import { type Share, tallyOf } from './tally.ts';

// Seeds make many errors, and nobody reads their stacks: a single seed is run again without this process.
Error.stackTraceLimit = 0;

process.once('disconnect', () => process.exit());
process.on('message', async (share: Share) => process.send?.(await tallyOf(share)));
