/** A driver is foreign code, and what it returns ends up in objects and decides deletions. These are the checks on it. */
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { vmStates } from '../../../providers/driver.ts';
import { mostListed } from '../../../providers/shared/pages.ts';

/** Says what is wrong with a result, if anything is. It never quotes the result, which could hold a secret. */
export type Check = (result: unknown) => string | undefined;

const text = z.string().max(2048);
const id = text.min(1);
/** Node's timers overflow beyond this. */
const milliseconds = z
  .number()
  .min(0)
  .max(2 ** 31 - 1);
export const lastKnownState = z
  .string()
  .max(64 * 1024)
  .optional();

function checkOf(schema: z.ZodType): Check {
  return (result) => {
    const issue = schema.safeParse(result).error?.issues[0];
    return issue && `${toDotPath(issue.path) || 'it'} is missing or invalid`;
  };
}

export const checks = {
  traits: checkOf(
    z.object({ idempotentCreate: z.boolean(), callDeadlineMs: milliseconds.positive(), readLagMs: milliseconds }),
  ),
  vm: checkOf(
    z.object({
      providerID: id,
      // A VM without a node name is of no use, but it must still be possible to find and delete it.
      nodeName: text.optional(),
      addresses: z
        .array(z.object({ type: id, address: id }))
        .max(256)
        .optional(),
      state: z.enum(vmStates).optional(),
      machineName: text.optional(),
      lastKnownState,
    }),
  ),
  deletion: checkOf(z.object({ lastKnownState })),
  list: checkOf(z.array(z.object({ providerID: id, machineName: text, namespace: text.optional() })).max(mostListed)),
  volumeIds: checkOf(z.array(id).max(mostListed)),
};
