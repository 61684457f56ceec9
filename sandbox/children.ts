import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export interface CommandLine {
  readonly program: string;
  readonly args: readonly string[];
  /** Added to this process's own environment. */
  readonly env?: Readonly<Record<string, string>>;
}

export interface Child {
  readonly name: string;
  readonly pid: number;
  readonly command: CommandLine;
  readonly logFile: string;
  /** Resolves with the exit code, or the name of the signal that ended it. */
  readonly ended: Promise<number | string>;
  isRunning(): boolean;
  /** Sends the signal and waits for the end. */
  kill(signal?: NodeJS.Signals): Promise<number | string>;
}

/** Each line of input lists the live children. Input ends when we do, even by SIGKILL, which no handler could catch. */
const reaper = `trap '' INT TERM HUP; while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -9 $pids`;

const readyTimeoutMs = 180_000;

/** Processes that log to `DIR/NAME.log` and cannot outlive this one. */
export class Children {
  readonly all: Child[] = [];
  readonly #dir: string;
  readonly #signal: AbortSignal | undefined;
  readonly #reaper: ChildProcess;
  readonly #reaperEnded: Promise<unknown>;

  constructor(dir: string, signal?: AbortSignal) {
    this.#dir = dir;
    this.#signal = signal;
    this.#reaper = spawn('/bin/sh', ['-c', reaper], { stdio: ['pipe', 'ignore', 'ignore'] });
    this.#reaperEnded = new Promise((resolve) => this.#reaper.once('exit', resolve));
    // A Ctrl-C can reach the shell before its trap is set; `stop` still ends the children then.
    this.#reaper.stdin?.on('error', () => {});
  }

  start(name: string, command: CommandLine): Child {
    this.#signal?.throwIfAborted();
    const logFile = join(this.#dir, `${name}.log`);
    const log = openSync(logFile, 'a');
    const env = { ...process.env, ...command.env };
    const spawned = spawn(command.program, command.args, { env, stdio: ['ignore', log, log] });
    closeSync(log);
    const ended = new Promise<number | string>((resolve) => {
      spawned.once('exit', (code, signal) => resolve(code ?? String(signal)));
      spawned.on('error', (error) => resolve(error.message));
    });
    if (spawned.pid === undefined) throw new Error(`Cannot run ${command.program}`);

    const child: Child = {
      name,
      pid: spawned.pid,
      command,
      logFile,
      ended,
      isRunning: () => spawned.exitCode === null && spawned.signalCode === null,
      kill: (signal = 'SIGKILL') => {
        spawned.kill(signal);
        return ended;
      },
    };
    this.all.push(child);
    this.#tellReaper();
    spawned.once('exit', () => this.#tellReaper());
    return child;
  }

  /** Waits until the probe says yes. If the child ends first, the error holds the end of its log. */
  async ready(child: Child, probe: () => Promise<boolean>): Promise<void> {
    const deadline = Date.now() + readyTimeoutMs;
    while (!(await probe().catch(() => false))) {
      this.#signal?.throwIfAborted();
      if (!child.isRunning()) throw failure(child, `ended while starting (${await child.ended})`);
      if (Date.now() > deadline) throw failure(child, `is not ready after ${readyTimeoutMs / 1000} s`);
      await sleep(50);
    }
  }

  /** Kills them outright: nothing that they hold is kept for another run. */
  async stop(): Promise<void> {
    await Promise.all(this.all.map((child) => child.kill()));
    this.#reaper.stdin?.end();
    await this.#reaperEnded;
  }

  #tellReaper(): void {
    const pids = this.all.filter((child) => child.isRunning()).map(({ pid }) => pid);
    this.#reaper.stdin?.write(`${pids.join(' ')}\n`);
  }
}

function failure({ name, logFile }: Child, what: string): Error {
  const tail = readFileSync(logFile, 'utf8').trimEnd().split('\n').slice(-10).join('\n');
  return new Error(`${name} ${what}. The end of ${logFile}:\n${tail}`);
}
