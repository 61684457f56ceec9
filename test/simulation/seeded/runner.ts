import { fork } from 'node:child_process';
import { compile } from '../../runner/compile.ts';
import type { Share, Tally } from './tally.ts';

/** With a young generation that holds a whole seed, next to nothing survives a collection. */
const execArgv = ['--min-semi-space-size=64', '--max-semi-space-size=64'];
const source = 'test/simulation/seeded/job.ts';

/**
 * Runs seeds in a process of its own: on another core, and free of the hooks that tap puts on every promise. It is
 * compiled first, since tsx gives every closure a name as it is made, and that is a fifth of a seed's time.
 */
export class Runner {
  readonly #job = compile([source]).then((compiledOf) =>
    fork(compiledOf(source), { execArgv, serialization: 'advanced' }),
  );

  /** One share at a time. */
  async run(share: Share): Promise<Tally> {
    const job = await this.#job;
    job.removeAllListeners('exit').send(share);
    return new Promise((resolve, reject) => {
      job.once('message', resolve).once('exit', () => reject(new Error('The process died in a seed.')));
    });
  }

  async stop(): Promise<void> {
    (await this.#job).kill();
  }
}
