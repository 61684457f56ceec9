/** Shows something again and again: redrawn in place on a terminal, and as a stream of changes in a pipe. */
import { setTimeout as sleep } from 'node:timers/promises';
import { figure, printable, span } from '../../inspect/fleet/wording.ts';
import type { Format } from '../kubectl-flags.ts';
import { currentTerminal, linesOf, type Renderer, toJson } from './terminal.ts';

const shortestPause = 1000;
/** Waiting this many times as long as a read took keeps a watcher from loading the API server of a large fleet. */
const pausePerRead = 10;

const screen = {
  enter: '\x1b[?1049h\x1b[?25l',
  leave: '\x1b[?25h\x1b[?1049l',
  home: '\x1b[H',
  clearLine: '\x1b[K',
  clearBelow: '\x1b[J',
};

interface Display<T> {
  show(data: T, problem: string | undefined, pauseMs: number): void;
  close(data: T): void;
}

function fullScreen<T>(render: Renderer<T>): Display<T> {
  process.stdout.write(screen.enter);
  return {
    show(data: T, problem: string | undefined, pauseMs: number): void {
      const terminal = currentTerminal();
      const { dim, red } = terminal.colors;
      const lines = linesOf(data, render, terminal);
      const room = Math.max(1, (process.stdout.rows || 24) - 2);
      const hidden = lines.length > room ? `${figure(lines.length - room)} more lines. ` : '';
      const footer = (problem ? `Out of date: ${problem}` : `${hidden}Every ${span(pauseMs)}; Ctrl-C ends.`).slice(
        0,
        terminal.width,
      );
      const frame = [...lines.slice(0, room), '', problem ? red(footer) : dim(footer)];
      process.stdout.write(screen.home + frame.map((line) => screen.clearLine + line).join('\n') + screen.clearBelow);
    },
    close(data: T): void {
      console.log(screen.leave + linesOf(data, render, currentTerminal()).join('\n'));
    },
  };
}

function stream<T>(format: Format, render: Renderer<T>): Display<T> {
  let last: string | undefined;
  return {
    show(data: T, problem: string | undefined): void {
      if (problem) console.error(`warning: ${problem}`);
      const json = toJson(data);
      if (json === last) return;
      last = json;
      console.log(format === 'json' ? json : `${linesOf(data, render, currentTerminal()).join('\n')}\n`);
    },
    close(): void {},
  };
}

/** Runs until interrupted. Only the first read may fail it, since an outage is when a watch is most wanted. */
export async function watch<T>(read: () => Promise<T>, format: Format, render: Renderer<T>): Promise<never> {
  let startedAt = Date.now();
  let data = await read();
  let problem: string | undefined;
  const display = format === 'text' && process.stdout.isTTY ? fullScreen(render) : stream(format, render);
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => {
      display.close(data);
      process.exit(0);
    });
  }
  for (;;) {
    const pauseMs = Math.min(Math.max(shortestPause, (Date.now() - startedAt) * pausePerRead), 30_000);
    display.show(data, problem, pauseMs);
    await sleep(pauseMs);
    startedAt = Date.now();
    try {
      data = await read();
      problem = undefined;
    } catch (error) {
      problem = printable((error as Error).message);
    }
  }
}
