import { modify, modifyStatus } from '../../../kube/client/modify.ts';
import { parseDuration } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { annotationOf, isDeleting } from '../../../kube/rules/metadata.ts';
import { setCondition } from '../../../kube/rules/node-conditions.ts';
import { expiryAfter, expiryOf, isFailed, setExpiry } from '../../../kube/rules/preservation.ts';
import { disableScaleDown } from '../../../kube/rules/scale-down.ts';
import { settled } from '../../../queue/outcome.ts';
import type { Pass } from '../../pass.ts';
import { drainNode } from '../drain/drain.ts';
import type { VolumeIds } from '../drain/request.ts';
import { type DrainState, isDrained, preservedCondition, setPreservedTaint } from './marks.ts';
import type { Applied, Subjects } from './subjects.ts';

const drainStates = { drained: 'finished', forced: 'finished', waiting: 'pending', failed: 'failed' } as const;

/** The expiry comes first: it is what protects the machine, and what tells a later pass that there are marks to remove. */
export async function preserve(
  pass: Pass,
  subjects: Subjects,
  automatic: boolean,
  volumeIds: VolumeIds,
): Promise<Applied | undefined> {
  const { target, clock } = pass;
  const machine = await startTerm(pass, subjects.machine, automatic);
  if (!machine) return undefined;
  const expiry = expiryOf(machine);
  if (!target || !subjects.node || expiry === undefined) return { machine, node: subjects.node, outcome: settled };

  let node = await modify(target, Nodes, subjects.node, (draft) => {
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
  const started = await modifyStatus(pass.control, Machines, machine, (draft) => {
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
