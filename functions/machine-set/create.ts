/** Creating the machines that a set lacks. */

import { isAlreadyExists, KubeError } from '../../kube/client/errors.ts';
import { type Edit, modify } from '../../kube/client/modify.ts';
import type { MachineSet } from '../../kube/kinds/machine-set.ts';
import { MachineSets, Machines } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { keyOf } from '../../kube/rules/key.ts';
import { isControlledBy } from '../../kube/rules/metadata.ts';
import { type PendingReplacement, setPendingReplacements } from '../../kube/rules/pending-replacements.ts';
import { newlyNamed } from '../../kube/rules/removal-requests.ts';
import { integerAnnotation, sizeOf } from '../../kube/rules/replication.ts';
import { waiting } from '../runtime/outcome.ts';
import { retryDelay } from '../runtime/settings.ts';
import { asKubeError, hasTimeLeft, parallelRequests, requeue, writesPerPass } from './batch.ts';
import { deploymentOf } from './deployment-of.ts';
import { allowedByHalt } from './halt.ts';
import { asksTooMuch, withinCap } from './machine-cap.ts';
import { freeNames, raiseCounter } from './names.ts';
import { draftMachine } from './new-machine.ts';
import { judgeClaim } from './ownership.ts';
import { mayGrow, planCreations, unfilledReplacements } from './plan.ts';
import { machinesOf, type SetScope } from './scope.ts';

const largestWave = 2 * parallelRequests;

/** Gives false if the set has changed since it was read, in which case nothing was created. */
export async function createMissing(scope: SetScope): Promise<boolean> {
  const { pass, set } = scope;
  if (!mayGrow(set)) return true;
  const { additions, refills, held } = planCreations(set, machinesOf(scope), pass.clock.now());
  const allowed = additions + refills.length + held.length > 0 ? await allowedByHalt(scope) : 0;
  if (allowed > 0) reportHold(scope, held);

  const mayReplace = allowed > 0 && refills.length > 0 && (await mayRefill(scope));
  const replaced = mayReplace ? refills.map(({ machine }) => machine) : [];
  const wanted = Math.min(allowed, replaced.length + (additions > 0 && asksTooMuch(scope) ? 0 : additions));
  const taken = new Set(scope.machines.keys());
  if (wanted > 0) {
    // The last pass may have died before it moved the counter. If one of its machines then went, the next pass would
    // use that name again, and not collide with a create of this one that lands late.
    if (!(await editSet(scope, (draft) => raiseCounter(draft, taken)))) return false;
    // A migration stops us and removes the machines at once. A reading of consent from before would have them replaced.
    await pass.confirm('delete');
    // Only a change that asks for fewer machines starts the pass over, or a size that keeps rising would starve it.
    const sets = await pass.cluster.control.list(MachineSets, { namespace: set.metadata.namespace });
    const fresh = sets.find(({ metadata }) => metadata.uid === set.metadata.uid);
    if (!fresh || !mayGrow(fresh) || sizeOf(fresh) < sizeOf(set)) return false;
    await withinCap(scope, sets, wanted, async (count) => {
      const made = await createInWaves(scope, freeNames(set, taken, Math.min(count, writesPerPass)), replaced, taken);
      if (made === count || (scope.failure && !scope.failure.isCapped)) return;
      scope.concerns.push(
        requeue(pass, 'creating-machines', 'More machines are to be created; the next pass goes on.'),
      );
    });
  }
  if (scope.failure?.reason === 'FailedCreate') {
    await pass.events.warn(set, 'FailedCreate', `Error creating: ${scope.failure.message}`);
  }

  const machines = machinesOf(scope);
  const left = planCreations(set, machines, pass.clock.now());
  const isFull = left.additions + left.refills.length === 0;
  return editSet(scope, (draft) => {
    // A delete that failed may have taken effect, so its slot is kept even if the machine still seems to be there.
    setPendingReplacements(draft, unfilledReplacements(set, machines));
    raiseCounter(draft, taken, isFull ? taken : undefined);
  });
}

/** Gives false if the write picked up a new spec. That has not been acted on, so the status must not claim it. */
async function editSet(scope: SetScope, edit: Edit<MachineSet>): Promise<boolean> {
  const written = await modify(scope.pass.cluster.control, MachineSets, scope.set, edit);
  if (!written || written.metadata.generation !== scope.set.metadata.generation) return false;
  scope.set = written;
  return true;
}

function reportHold({ concerns }: SetScope, held: readonly PendingReplacement[]): void {
  const [next] = held.toSorted((a, b) => a.holdUntil - b.holdUntil);
  if (!next) return;
  const message =
    `Machine ${next.machine} never joined. It will be replaced at ${formatTime(next.holdUntil)}, ` +
    'unless the cluster-autoscaler gives up its slot first.';
  concerns.push(waiting('replacement-hold', message, next.holdUntil, next.holdUntil));
}

/** A scale-down that has reached the deployment, but not yet the set, may be meant for the very slot to be refilled. */
async function mayRefill({ pass, set, concerns }: SetScope): Promise<boolean> {
  const deployment = await deploymentOf(pass, set);
  if (!deployment) return true;

  let pending = sizeOf(deployment) < (integerAnnotation(set, Annotation.desiredReplicas) ?? 0);
  if (!pending && newlyNamed(deployment, [set]).length > 0) {
    const all = await pass.cluster.control.list(MachineSets, { namespace: set.metadata.namespace });
    const siblings = all.filter((each) => isControlledBy(each, deployment));
    pending = newlyNamed(deployment, siblings).length > 0;
  }
  if (!pending) return true;
  await pass.wake(keyOf(deployment));
  const message = `MachineDeployment ${deployment.metadata.name} is being scaled down. Failed machines are replaced once that has reached this set, if their slots remain.`;
  concerns.push(waiting('scale-down-pending', message, pass.clock.now() + retryDelay.short));
  return false;
}

/** Waves start small, so that a template which the API server refuses costs one request. Gives the number made. */
async function createInWaves(
  scope: SetScope,
  names: readonly string[],
  replaced: readonly string[],
  taken: Set<string>,
): Promise<number> {
  let made = 0;
  for (let size = 1; made < names.length && hasTimeLeft(scope.pass); size = Math.min(2 * size, largestWave)) {
    const wave = names.slice(made, made + size);
    const results = await Promise.allSettled(
      wave.map((name, at) => createOne(scope, name, replaced[made + at], taken)),
    );
    const errors = results.flatMap((result) => (result.status === 'rejected' ? [asKubeError(result.reason)] : []));
    made += wave.length - errors.length;
    const error = errors.find((each) => !isAlreadyExists(each));
    if (error) scope.failure = { reason: 'FailedCreate', message: error.message };
    if (errors.length > 0) break;
  }
  return made;
}

async function createOne(
  scope: SetScope,
  name: string,
  replaces: string | undefined,
  taken: Set<string>,
): Promise<void> {
  const { pass, set } = scope;
  const draft = draftMachine(set, name, replaces);
  if (Object.keys(draft.metadata.labels ?? {}).length === 0) {
    throw new KubeError({ status: 422, reason: 'Invalid', message: 'unable to create machines, no labels' });
  }
  try {
    scope.machines.set(name, await pass.cluster.control.create(Machines, draft));
  } catch (error) {
    // The holder of the name is an earlier create that landed late, or a stranger whose name must be passed over.
    const holder = isAlreadyExists(error) && (await pass.cluster.control.get(Machines, { ...set.metadata, name }));
    if (holder) taken.add(name);
    if (holder && judgeClaim(set, holder) === 'keep') scope.machines.set(name, holder);
    throw error;
  }
  taken.add(name);
  await pass.events.inform(set, 'SuccessfulCreate', `Created Machine: ${name}`);
}
