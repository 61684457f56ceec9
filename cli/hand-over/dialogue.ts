/** Asking and waiting, for the two commands. */
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../../kube/kinds/duration.ts';
import { confirm } from '../confirm.ts';

export interface DialogueValues {
  readonly yes: boolean;
  readonly dryRun: boolean;
  readonly timeout: number;
}

const lookEveryMs = 500;

/** Lists the steps, and says whether to take them. */
export async function agreeTo(steps: readonly string[], { yes, dryRun }: DialogueValues): Promise<boolean> {
  console.log(['This will:', ...steps.map((step) => `  - ${step}`)].join('\n'));
  if (dryRun) {
    console.log('Nothing was changed, as this is a dry run.');
    return false;
  }
  if (yes || (await confirm('Go on?'))) return true;
  throw new Error('nothing was changed. To go on without being asked, give --yes.');
}

/** `look` says what is still awaited, or gives undefined at the end. Each new answer is printed. */
export async function waitWhile(look: () => Promise<string | undefined>, { timeout }: DialogueValues): Promise<void> {
  const deadline = Date.now() + timeout;
  let shown: string | undefined;
  for (let awaited = await look(); awaited !== undefined; awaited = await look()) {
    if (awaited !== shown) console.log(`Waiting: ${awaited}`);
    shown = awaited;
    if (Date.now() >= deadline) {
      throw new Error(`still waiting after ${formatDuration(timeout)}. ${awaited} Run the command again to go on.`);
    }
    await sleep(lookEveryMs);
  }
}
