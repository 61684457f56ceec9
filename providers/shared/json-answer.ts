/** Reads an answer without letting its sender, whom a tenant may have chosen, decide how much memory a worker needs. */
import { DriverError } from '../errors.ts';

const largeBytes = 2 ** 20;
/** An empty object takes three bytes to send, and twenty times that to hold. */
const mostObjects = 500_000;

const lines = new WeakMap<object, Promise<void>>();

/** Gives the function that ends the turn. Every turn ends, at the latest with its request's deadline. */
async function awaitTurn(sender: object): Promise<() => void> {
  const ahead = lines.get(sender);
  let end = (): void => {};
  const turn = new Promise<void>((resolve) => {
    end = resolve;
  });
  lines.set(sender, turn);
  await ahead;
  return end;
}

/** Undefined if it is not JSON. One sender's large answers are read one at a time, and the rest wait in their sockets. */
export async function readJson(who: string, body: AsyncIterable<Buffer>, sender: object): Promise<unknown> {
  const chunks: Buffer[] = [];
  let [bytes, objects] = [0, 0];
  let endTurn: (() => void) | undefined;
  try {
    for await (const chunk of body) {
      chunks.push(chunk);
      bytes += chunk.length;
      objects += countOf('{', chunk) + countOf('[', chunk);
      if (objects > mostObjects) {
        throw new DriverError('Unavailable', `the answer of ${who} has more than ${mostObjects} objects`);
      }
      if (bytes > largeBytes) endTurn ??= await awaitTurn(sender);
    }
    return parse(new TextDecoder().decode(Buffer.concat(chunks)));
  } finally {
    endTurn?.();
  }
}

function countOf(character: string, chunk: Buffer): number {
  const code = character.charCodeAt(0);
  let count = 0;
  for (let at = chunk.indexOf(code); at >= 0; at = chunk.indexOf(code, at + 1)) count++;
  return count;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
