import fc from 'fast-check';

/** Set `PROPERTY_SEED` to try other inputs than those of every `npm test`. */
const seed = Number(process.env.PROPERTY_SEED ?? 1);

function judge(t, details) {
  t.ok(!details.failed, fc.defaultReportMessage(details) ?? `holds for ${details.numRuns} inputs`, {
    cause: details.errorInstance,
  });
}

/** Asserts that `property` neither throws nor gives false. A failure shows the smallest input that breaks it. */
export function holds(t, inputs, property, numRuns = 2000) {
  judge(t, fc.check(fc.property(...inputs, property), { seed, numRuns }));
}

export async function holdsEventually(t, inputs, property, numRuns = 500) {
  judge(t, await fc.check(fc.asyncProperty(...inputs, property), { seed, numRuns }));
}

/** Short texts made of a grammar's own pieces, which come much closer to being valid than arbitrary ones. */
export function textOf(pieces, maxLength) {
  return fc.array(fc.constantFrom(...pieces), { maxLength }).map((chosen) => chosen.join(''));
}
