/** What a class's `providerSpec` can ask of the virtual cloud. Unknown keys are ignored. */
import * as z from 'zod';
import { hour, parseDuration, second } from '../../kube/kinds/duration.ts';
import { DriverError, errorCodes } from '../errors.ts';
import { explain } from '../http/protocol.ts';

/** Node's timers hold no more than 24 days. */
const longestDelay = 500 * hour;

export const delay = z
  .string()
  .transform(parseDuration)
  .pipe(z.number('expected a duration such as 90s').min(0).max(longestDelay, 'expected at most 500h'))
  .transform(Math.ceil);

const code = z.enum(errorCodes).optional();
const off = z.boolean().default(false);

const knobs = z.object({
  createDelay: delay.default(0),
  joinDelay: delay.default(0),
  deleteDelay: delay.default(0),
  readLag: delay.default(0),
  /** The time that a call may take on top of its delay. */
  callSlack: delay.default(4 * second),
  /** Calls answer "in progress" during `createDelay` and `deleteDelay`, instead of blocking. */
  inProgress: off,
  pollPeriod: delay.default(10 * second),
  /** Keys that name a Kubernetes cluster or role are ownership tags. */
  tags: z.record(z.string(), z.unknown()).default({}),

  createError: code,
  initializeError: code,
  statusError: code,
  deleteError: code,
  listError: code,
  loseCreateReply: off,
  leaveDisk: off,

  idempotent: z.boolean().default(true),
  showEarly: off,
  needsInitialize: off,

  neverJoin: off,
  joinOnDelete: off,
  nodeNamePrefix: z.string().default(''),
  nodeTaints: z.array(z.object({ key: z.string(), effect: z.string(), value: z.string().optional() })).optional(),
});

export type Knobs = z.infer<typeof knobs>;

export function parseKnobs(spec: object): Knobs {
  const parsed = knobs.safeParse(spec);
  if (!parsed.success) throw new DriverError('InvalidArgument', `invalid providerSpec: ${explain(parsed.error)}`);
  return parsed.data;
}

/** Ignores the keys that are broken, so that a bad edit of a class does not strand its machines. */
export function salvageKnobs(spec: object): Knobs {
  const parsed = knobs.safeParse(spec);
  if (parsed.success) return parsed.data;
  const broken = new Set(parsed.error.issues.map(({ path }) => path[0]));
  return knobs.parse(Object.fromEntries(Object.entries(spec).filter(([key]) => !broken.has(key))));
}
