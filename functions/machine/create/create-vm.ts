/** The one call that can cost money twice, and the bookkeeping that keeps it from doing so. */

import type { Machine } from '../../../kube/kinds/machine.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { classVersionOf } from '../../../kube/rules/class-version.ts';
import {
  type Attempt,
  attemptOf,
  doubtUntil,
  idempotencyToken,
  latestStart,
  setAttempt,
} from '../../../kube/rules/create-attempt.ts';
import { controllerOf, setAnnotation } from '../../../kube/rules/metadata.ts';
import type { Vm } from '../../../providers/driver.ts';
import { Deferred, DriverError } from '../../../providers/errors.ts';
import type { Waiting } from '../../../queue/ports.ts';
import type { Cloud } from '../../runtime/cloud/cloud.ts';
import { waiting } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { markTarget } from '../claim.ts';
import type { MachineScope, Progress } from '../scope.ts';
import { handleOf, resume } from '../slow-calls.ts';
import { failOverdue } from './failures.ts';

/** What the steps of a creation hand on to each other. */
export interface Creation {
  readonly scope: MachineScope;
  /** With this machine's own user data. */
  readonly cloud: Cloud;
  readonly mayCreate: boolean;
  readonly tokenReceipt: string | undefined;
  /** Before the provider was asked for the VM. */
  readonly startedAt: number;
  /** What was found or made. */
  vm?: Vm | undefined;
  isInitialized: boolean;
}

export function awaitLateVm(until: number, now: number, then: string): Waiting {
  const message = `The last create call went unanswered and may still make a VM. If none has appeared by ${formatTime(until)}, ${then}.`;
  return waiting('create-in-doubt', message, Math.min(now + retryDelay.short, until), until);
}

export async function create(creation: Creation): Promise<Progress | undefined> {
  const { scope, cloud } = creation;
  const { pass } = scope;
  if (creation.vm || scope.machine.spec?.providerID) return;
  if (!creation.mayCreate) return failOverdue(scope);
  const traits = await cloud.traits();
  const now = pass.clock.now();
  const last = attemptOf(scope.machine);
  const until = doubtUntil(last, traits);
  const lastInDoubt = creation.startedAt < until;
  const isInProgress = handleOf(scope.machine, 'create') !== undefined;
  const mayRepeat = isInProgress || (traits.idempotentCreate && !last?.failed);
  if (lastInDoubt && !mayRepeat) return awaitLateVm(until, now, 'another call is made');
  if (now + traits.callDeadlineMs > pass.deadline) {
    return waiting('next-run', 'This run ends too soon for a create call, so the next one makes it.', pass.deadline);
  }

  // An idempotent cloud is asked under the same token for as long as that token may have a VM.
  const number = (last?.attempt ?? 0) + (last && !last.failed && (traits.idempotentCreate || isInProgress) ? 0 : 1);
  let attempt: Attempt = { attempt: number, startedAt: now, failed: false, uid: scope.machine.metadata.uid };
  await noteAttempt(creation, attempt);
  if (pass.clock.now() > latestStart(attempt)) {
    // Dated ahead, or an API server that is always this slow would never let a call begin.
    const tookMs = pass.clock.now() - now;
    attempt = { ...attempt, startedAt: pass.clock.now() + 2 * tookMs };
    await noteAttempt(creation, attempt);
  }
  try {
    const token = idempotencyToken(scope.machine, attempt);
    creation.vm = await resume(scope, 'create', (handle) =>
      cloud.create(scope.machine, token, latestStart(attempt), handle),
    );
    return undefined;
  } catch (error) {
    // A call that had no effect says nothing about an earlier one that may have had.
    if (error instanceof Deferred || (error instanceof DriverError && !error.inDoubt)) {
      // But the calls of one operation end together, and its token would only bring the same failure back.
      const isSettled = isInProgress && traits.idempotentCreate;
      const note =
        error instanceof Deferred || (lastInDoubt && !isSettled)
          ? last
          : { ...attempt, failed: true, begun: isInProgress || undefined };
      await scope.edit((draft) => setAttempt(draft, note));
    }
    throw error;
  }
}

/** Ends the API server's tracking of field owners, on which it spends much of each write. An apply starts it again. */
const untracked = { managedFields: [{}] };

function isMadeBySet(machine: Machine): boolean {
  const set = controllerOf(machine);
  return set !== undefined && machine.metadata.name.startsWith(`${set.name}-`);
}

/** Conditional, so that no call begins for a machine that has been deleted since it was read. */
function noteAttempt({ scope, cloud, tokenReceipt }: Creation, attempt: Attempt): Promise<void> {
  return scope.editIfUnchanged((draft) => {
    if (!attemptOf(draft) && isMadeBySet(draft)) Object.assign(draft.metadata, untracked);
    setAttempt(draft, attempt);
    // A call that is in progress makes its VM from the class as it was when the call began.
    if (handleOf(draft, 'create') === undefined)
      setAnnotation(draft, OwnAnnotation.classVersion, classVersionOf(cloud.machineClass));
    setAnnotation(draft, OwnAnnotation.tokenReceipt, tokenReceipt);
    markTarget(scope.pass, draft);
  });
}
