/** How much one API server may send us, and for how long. Each limit is well above what a real cluster brings. */
import { minute, second } from '../kinds/duration.ts';
import { KubeError } from './errors.ts';

export interface Limits {
  /** For one request, to the last byte of its reply. */
  readonly timeoutMs: number;
  /** How long a connection is kept after its last request. */
  readonly idleMs: number;
  /** Of one reply, or one event of a watch. A list whose page is larger is read in smaller pages. */
  readonly replyBytes: number;
  /** Of all replies and lists that are being read at once. */
  readonly heldBytes: number;
  readonly listBytes: number;
  readonly listObjects: number;
  readonly listPages: number;
  readonly listMs: number;
  /** Shared by all lists that are past their first pages, so that endless ones cost little time until they are refused. */
  readonly latePagesPerSecond: number;
  /** A watch that sends more is read more slowly. */
  readonly eventsPerSecond: number;
}

const mebibyte = 1024 * 1024;

export const controlLimits: Limits = {
  timeoutMs: 30 * second,
  idleMs: 30 * second,
  replyBytes: 64 * mebibyte,
  heldBytes: 192 * mebibyte,
  listBytes: 2048 * mebibyte,
  listObjects: 1_000_000,
  listPages: 10_000,
  listMs: 5 * minute,
  latePagesPerSecond: 1000,
  eventsPerSecond: 10_000,
};

/** Kubernetes supports 5,000 Nodes and 150,000 pods in a cluster, and etcd stores no object above 1.5 MiB. */
export const targetLimits: Limits = {
  timeoutMs: 15 * second,
  // A connection takes over 100 KB, and each of thousands of idle targets needs one only for a request a minute.
  idleMs: 3 * second,
  replyBytes: 8 * mebibyte,
  heldBytes: 64 * mebibyte,
  listBytes: 256 * mebibyte,
  listObjects: 150_000,
  listPages: 1000,
  listMs: minute,
  latePagesPerSecond: 20,
  eventsPerSecond: 500,
};

export function inMebibytes(bytes: number): string {
  return `${bytes / mebibyte} MiB`;
}

export function overLimit(
  server: string,
  what: string,
  reason: 'ReplyTooLarge' | 'OverLimit' = 'OverLimit',
): KubeError {
  return new KubeError({ status: 0, reason, message: `${server} is refused, as it sent ${what}` });
}

export interface ListProgress {
  bytes: number;
  objects: number;
  pages: number;
  ms: number;
}

/** What a list that has come this far has too much of, if anything. */
export function excessOf({ bytes, objects, pages, ms }: ListProgress, limits: Limits): string | undefined {
  if (bytes > limits.listBytes) return `of more than ${inMebibytes(limits.listBytes)}`;
  if (objects > limits.listObjects) return `of more than ${limits.listObjects} objects`;
  if (pages > limits.listPages) return `of more than ${limits.listPages} pages`;
  return ms > limits.listMs ? `that took more than ${limits.listMs / second} s` : undefined;
}

export interface Reservation {
  /** Throws once the server's budget is spent. */
  add(bytes: number): void;
  release(): void;
}

/** A reader of no more than this is never refused, so that one namespace's large lists cannot fail another's reads. */
const alwaysAllowed = 2 * mebibyte;

/** The memory that the readers of one server share. */
export class ByteBudget {
  readonly #server: string;
  readonly #limit: number;
  #held = 0;

  constructor(server: string, limit: number) {
    this.#server = server;
    this.#limit = limit;
  }

  reserve(): Reservation {
    let own = 0;
    return {
      add: (bytes) => {
        own += bytes;
        this.#held += bytes;
        if (own <= alwaysAllowed || this.#held <= this.#limit) return;
        throw overLimit(this.#server, `more than ${inMebibytes(this.#limit)} at once`);
      },
      release: () => {
        this.#held -= own;
        own = 0;
      },
    };
  }
}
