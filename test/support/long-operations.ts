/** For tests of drivers that answer "in progress". */
import { checkContract } from '../../providers/contract/run.ts';
import { Deferred, InProgress } from '../../providers/errors.ts';
import { recordingMeter } from './driver-requests.ts';

export function loadDriver(descriptor, { time, buckets, meter = recordingMeter(), ...settings }) {
  const { limits, readLagMs } = descriptor;
  const all = { endpoints: {}, limits, readLagMs, ...settings };
  return descriptor.load({ settings: all, clock: time, buckets, meter });
}

/** Gives `finish(operation, request)`, which repeats a call as the controller does until it has a result. */
export function finisher(driver, time) {
  return async (operation, request) => {
    let { handle } = request;
    for (let calls = 0; calls < 100; calls++) {
      const result = await outcomeOf(driver[operation]({ ...request, handle }));
      if (result instanceof InProgress) handle = result.handle;
      if (result instanceof InProgress || result instanceof Deferred) await time.sleep(result.waitMs);
      else if (result instanceof Error) throw result;
      else return result;
    }
    throw new Error(`${operation} does not come to an end`);
  };
}

/** The result, or what was thrown in its place. */
export const outcomeOf = (call) => call.catch((error) => error);

/** The checks that did not pass, as `name: detail` by verdict. */
export async function contractFindings(driver, { machineClass, secret }, time) {
  const findings = { failed: [], skipped: [] };
  await checkContract({ driver, machineClass, secret, time, runId: 'test' }, ({ name, verdict, detail }) =>
    findings[verdict]?.push(`${name}: ${detail}`),
  );
  return findings;
}

/** Buckets that turn away the next request for one action, and note what they are asked. */
export function scriptedBuckets() {
  const buckets = {
    taken: [],
    slowed: [],
    refuseNext: undefined,
    async take(bucket) {
      buckets.taken.push(bucket);
      if (!bucket.endsWith(`:${buckets.refuseNext}`)) return 0;
      buckets.refuseNext = undefined;
      return 700;
    },
    slowDown: async (bucket) => void buckets.slowed.push(bucket),
  };
  return buckets;
}
