/** One request and its whole reply. It needs no stream and no abort signal, which cost more than a small reply does. */
import type { Dispatcher } from 'undici';
import { inMebibytes, overLimit, type Reservation } from './limits.ts';

export interface Reply {
  readonly statusCode: number;
  readonly headers: Dispatcher.ResponseData['headers'];
  readonly bytes: Buffer;
}

export interface Bounds {
  readonly server: string;
  readonly timeoutMs: number;
  readonly largestBytes: number;
  readonly reservation: Reservation;
  /** Is shown the headers as soon as they are there. */
  began(statusCode: number, headers: Reply['headers']): void;
}

export class TimedOut extends Error {
  override readonly name = 'TimedOut';
}

export function exchange(dispatcher: Dispatcher, request: Dispatcher.DispatchOptions, bounds: Bounds): Promise<Reply> {
  const { server, timeoutMs, largestBytes, reservation } = bounds;
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let head: Omit<Reply, 'bytes'> = { statusCode: 0, headers: {} };
    let length = 0;
    let sending: Dispatcher.DispatchController | undefined;
    let failure: Error | undefined;

    function fail(error: Error): void {
      if (failure) return;
      failure = error;
      clearTimeout(timer);
      reject(error);
      sending?.abort(error);
    }
    const timer = setTimeout(() => fail(new TimedOut()), timeoutMs);

    dispatcher.dispatch(request, {
      onRequestStart(controller) {
        sending = controller;
        // A request that was given up while it waited for a connection must never go out.
        if (failure) controller.abort(failure);
      },
      onResponseStart(_, statusCode, headers) {
        head = { statusCode, headers };
        bounds.began(statusCode, headers);
      },
      onResponseData(_, chunk) {
        try {
          length += chunk.length;
          if (length > largestBytes || Number(head.headers['content-length']) > largestBytes) {
            throw overLimit(server, `a reply of more than ${inMebibytes(largestBytes)}`, 'ReplyTooLarge');
          }
          reservation.add(chunk.length);
          chunks.push(chunk);
        } catch (error) {
          fail(error as Error);
        }
      },
      onResponseEnd() {
        clearTimeout(timer);
        resolve({ ...head, bytes: Buffer.concat(chunks, length) });
      },
      onResponseError: (_, error) => fail(error),
    });
  });
}
