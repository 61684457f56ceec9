import { fork } from 'node:child_process';
import type { Share, Tally } from './tally.ts';

/** With a young generation that holds a whole seed, next to nothing survives a collection. */
const execArgv = ['--import=tsx', '--min-semi-space-size=64', '--max-semi-space-size=64'];

/** Runs seeds in a process of its own: on another core, and free of the hooks that tap puts on every promise. */
export class Runner {
  readonly #job = fork(new URL('job.ts', import.meta.url), {
    execArgv,
    serialization: 'advanced',
  });

  /** One share at a time. */
  run(share: Share): Promise<Tally> {
    this.#job.removeAllListeners('exit').send(share);
    return new Promise((resolve, reject) => {
      this.#job.once('message', resolve).once('exit', () => reject(new Error('The process died in a seed.')));
    });
  }

  stop(): void {
    this.#job.kill();
  }
}
