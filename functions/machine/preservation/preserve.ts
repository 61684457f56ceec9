import type { KubeApi } from '../../../kube/client/api.ts';
import { isConflict, KubeError } from '../../../kube/client/errors.ts';
import { modify, modifyStatus } from '../../../kube/client/modify.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import { parseDuration } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf, isDeleting } from '../../../kube/rules/metadata.ts';
import { setCondition } from '../../../kube/rules/node-conditions.ts';
import { expiryAfter, expiryOf, isFailed, setExpiry } from '../../../kube/rules/preservation.ts';
import { disableScaleDown } from '../../../kube/rules/scale-down.ts';
import { failed, settled } from '../../runtime/outcome.ts';
import type { Pass } from '../../runtime/pass.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { drainNode } from '../drain/drain.ts';
import type { VolumeIds } from '../drain/request.ts';
import { type DrainState, isDrained, preservedCondition, setPreservedTaint } from './marks.ts';
import type { Applied, PreservationScope } from './scope.ts';

const drainStates = { drained: 'finished', forced: 'finished', waiting: 'pending', failed: 'failed' } as const;

interface Term {
  readonly machine: Machine;
  readonly node: Node;
  readonly expiry: number;
  readonly automatic: boolean;
}

/** The expiry comes first: it is what protects the machine, and what tells a later pass that there are marks to remove. */
export async function preserve(
  pass: Pass,
  subjects: PreservationScope,
  automatic: boolean,
  volumeIds: VolumeIds,
): Promise<Applied | undefined> {
  const machine = await startTerm(pass, subjects.machine, automatic);
  if (!machine) return undefined;
  const { node } = subjects;
  const expiry = expiryOf(machine);
  if (!pass.cluster.target || !node || expiry === undefined) return { machine, node, outcome: settled };
  try {
    return await markNode(pass, pass.cluster.target, { machine, node, expiry, automatic }, volumeIds);
  } catch (error) {
    // Returned rather than thrown, so that the term gets its alarm even if the Node never takes a write.
    if (!(error instanceof KubeError) || isConflict(error)) throw error;
    const message = `The machine is preserved, but its Node could not be marked: ${error.message}`;
    await pass.events.warn(machine, 'PreservationIncomplete', message);
    return { machine, node, outcome: failed('retry', message, retryDelay.short) };
  }
}

async function markNode(pass: Pass, target: KubeApi, term: Term, volumeIds: VolumeIds): Promise<Applied> {
  const { clock } = pass;
  const { machine, expiry, automatic } = term;
  let node = await modify(target, Nodes, term.node, (draft) => {
    disableScaleDown(draft);
    setPreservedTaint(draft, isFailed(machine), clock.now());
  });
  let drain: DrainState = isFailed(machine) ? 'finished' : 'pending';
  let outcome: Applied['outcome'] = settled;
  if (node && isFailed(machine) && !isDrained(node)) {
    const nodeName = node.metadata.name;
    const result = await drainNode(pass, target, { occasion: 'preservation', machine, node, nodeName, volumeIds });
    drain = drainStates[result.state];
    if ('outcome' in result) outcome = result.outcome;
  }
  const condition = preservedCondition(automatic, drain, expiry);
  node &&= await modifyStatus(target, Nodes, node, (draft) => setCondition(draft, condition, clock.now()));
  return { machine, node, outcome };
}

async function startTerm(pass: Pass, machine: Machine, automatic: boolean): Promise<Machine | undefined> {
  if (expiryOf(machine) !== undefined) return machine;
  const started = await modifyStatus(pass.cluster.control, Machines, machine, (draft) => {
    if (isDeleting(draft) || expiryOf(draft) !== undefined) return;
    setExpiry(draft, expiryAfter(pass.clock.now(), termOf(draft) ?? pass.settings.machinePreserveTimeout));
  });
  const expiry = started && expiryOf(started);
  if (expiry !== undefined) {
    const how = automatic ? 'automatically' : 'on request';
    await pass.events.inform(machine, 'Preserved', `Preserved ${how} until ${formatTime(expiry)}.`);
  }
  return started;
}

function termOf(machine: Machine): number | undefined {
  const asked = parseDuration(annotationOf(machine, OwnAnnotation.preserveFor)) ?? 0;
  return asked > 0 ? asked : parseDuration(machine.spec?.machinePreserveTimeout);
}
