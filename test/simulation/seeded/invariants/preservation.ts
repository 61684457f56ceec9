import { Machines } from '../../../../kube/kinds/resources.ts';
import { childrenIn, expiryOf, isAutoPreserved, isLive, nameOf, ownerIn, phaseOf, versionIn } from '../fleet.ts';
import type { Judge } from '../judge.ts';

/** A set preserves no more machines than its limit, and no term is ever lengthened or begun twice. */
export function judgePreservation(judge: Judge): void {
  const hasServedTerm = new Set<string>();

  judge.onWrite(Machines, ({ before, after }, request) => {
    if (!before || !after || !isLive(after)) return;
    const [oldExpiry, expiry] = [expiryOf(before), expiryOf(after)];
    if (oldExpiry && expiry && expiry !== oldExpiry) {
      judge.object('an expiry never moves', `that of ${nameOf(after)} moved by ${expiry - oldExpiry} ms`);
    }
    if (phaseOf(after) !== 'Failed') hasServedTerm.delete(after.metadata.uid);
    else if (oldExpiry <= request.passBeganAt) hasServedTerm.add(after.metadata.uid);

    const set = ownerIn(judge.now.sets, after);
    if (!set || isAutoPreserved(before) || !isAutoPreserved(after)) return;
    if (hasServedTerm.has(after.metadata.uid))
      judge.object('an expiry never moves', `${nameOf(after)} got a second term`);
    const limits = judge
      .during(request)
      .map(({ sets }) => versionIn(sets, set)?.spec?.autoPreserveFailedMachineMax ?? 0);
    const count = childrenIn(judge.now.machines, set).filter(isAutoPreserved).length;
    if (count > Math.max(...limits) && !judge.isOverlapped(request)) {
      judge.object('a set keeps to its preservation limit', `${nameOf(set)} preserves ${count} machines`);
    }
  });
}
