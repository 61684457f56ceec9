import type { Readable } from 'node:stream';
import type { EC2Client } from '@aws-sdk/client-ec2';
import { largestAnswerBytes, tooLarge } from '../shared/rest.ts';

type Plugin = Parameters<EC2Client['middlewareStack']['use']>[0];

async function readBounded(body: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > largestAnswerBytes) throw tooLarge('AWS');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The SDK reads an answer of any size. This runs between its socket and its parser. */
export const answerLimit: Plugin = {
  applyToStack: (stack) =>
    stack.add(
      (next) => async (args) => {
        const result = await next(args);
        const response = result.response as { body: Readable | Buffer };
        response.body = await readBounded(response.body as Readable);
        return result;
      },
      { step: 'deserialize', priority: 'low' },
    ),
};
