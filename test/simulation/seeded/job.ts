/** One of the processes that `npm run simulate` starts. */
import { type Share, tallyOf } from './tally.ts';

process.once('disconnect', () => process.exit());
process.once('message', async (share: Share) => process.send?.(await tallyOf(share)));
