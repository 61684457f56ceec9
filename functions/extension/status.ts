/** Answers gardenlet, in the Extension's status. */
import { modify, modifyStatus } from '../../kube/client/modify.ts';
import { Extensions, GardenerAnnotation, type LastOperation } from '../../kube/kinds/gardener.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { annotationOf, setAnnotation } from '../../kube/rules/metadata.ts';
import type { Scope } from './scope.ts';

export interface Answer {
  readonly state: LastOperation['state'];
  readonly description: string;
  readonly codes?: string[] | undefined;
}

/** Writes nothing if the status already gives this answer to this request. */
export async function answer(scope: Scope, { state, description, codes }: Answer): Promise<void> {
  const { pass, operation: type, requested } = scope;
  const { generation } = requested.metadata;
  const askedAt = parseTime(annotationOf(requested, GardenerAnnotation.timestamp)) ?? 0;
  // gardenlet compares this with its own clock, which may be ahead.
  const lastUpdateTime = formatTime(Math.max(pass.clock.now(), askedAt));
  const written = await modifyStatus(pass.cluster.control, Extensions, scope.extension, (draft) => {
    const last = draft.status?.lastOperation;
    const isSame = last?.type === type && last.state === state && last.description === description;
    const isFresh = (parseTime(last?.lastUpdateTime) ?? 0) >= Date.parse(formatTime(askedAt));
    if (isSame && isFresh && draft.status?.observedGeneration === generation) return;
    draft.status = {
      ...draft.status,
      observedGeneration: generation,
      lastOperation: { type, state, description, progress: state === 'Succeeded' ? 100 : 50, lastUpdateTime },
      lastError: state === 'Error' ? { description, codes, lastUpdateTime } : undefined,
    };
  });
  scope.extension = written ?? scope.extension;
}

/** Comes after the status, so that a crash in between leaves the request standing. A newer request is left alone. */
export async function closeRequest(scope: Scope): Promise<void> {
  const written = await modify(scope.pass.cluster.control, Extensions, scope.extension, (draft) => {
    const isAnswered = Object.values(GardenerAnnotation).every(
      (key) => annotationOf(draft, key) === annotationOf(scope.requested, key),
    );
    if (isAnswered) setAnnotation(draft, GardenerAnnotation.operation, undefined);
  });
  scope.extension = written ?? scope.extension;
}
