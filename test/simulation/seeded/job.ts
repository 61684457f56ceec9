/** The process behind a `Runner`. */
import { type Share, tallyOf } from './tally.ts';

process.once('disconnect', () => process.exit());
process.on('message', async (share: Share) => process.send?.(await tallyOf(share)));
