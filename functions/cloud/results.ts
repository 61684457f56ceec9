/** A driver is foreign code, and what it returns ends up in objects and decides deletions. These are the checks on it. */

/** Says what is wrong with a result, if anything is. It never quotes the result, which could hold a secret. */
export type Check = (result: unknown) => string | undefined;

const longestId = 2048;
const longestState = 64 * 1024;
/** Node's timers overflow beyond this. */
const longestWaitMs = 2 ** 31 - 1;

type Test = (value: unknown) => boolean;

const isId: Test = (value) => typeof value === 'string' && value !== '' && value.length <= longestId;
const isText: Test = (value) => typeof value === 'string';
const isMilliseconds: Test = (value) => typeof value === 'number' && value >= 0 && value <= longestWaitMs;
const optional =
  (test: Test): Test =>
  (value) =>
    value === undefined || test(value);

export function isLastKnownState(value: unknown): value is string {
  return typeof value === 'string' && value.length <= longestState;
}

function fields(tests: Readonly<Record<string, Test>>): Check {
  return (result) => {
    if (typeof result !== 'object' || result === null || Array.isArray(result)) return 'it is not an object';
    const values: Record<string, unknown> = { ...result };
    const bad = Object.entries(tests).find(([name, test]) => !test(values[name]));
    return bad && `${bad[0]} is missing or invalid`;
  };
}

function listOf(check: Check): Check {
  return (result) => (Array.isArray(result) ? result.map(check).find(Boolean) : 'it is not a list');
}

const addresses = listOf(fields({ type: isId, address: isId }));

export const checks = {
  traits: fields({
    idempotentCreate: (value) => typeof value === 'boolean',
    callDeadlineMs: (value) => isMilliseconds(value) && value !== 0,
    readLagMs: isMilliseconds,
  }),
  // A VM without a node name is of no use, but it must still be possible to find and delete it.
  vm: fields({
    providerID: isId,
    nodeName: optional(isText),
    addresses: optional((value) => !addresses(value)),
    lastKnownState: optional(isLastKnownState),
  }),
  deletion: fields({ lastKnownState: optional(isLastKnownState) }),
  list: listOf(fields({ providerID: isId, machineName: isText, namespace: optional(isText) })),
  volumeIds: listOf((id) => (isId(id) ? undefined : 'a volume id is empty or not a string')),
} satisfies Record<string, Check>;
