import { second } from '../../../../kube/kinds/duration.ts';
import type { Machine } from '../../../../kube/kinds/machine.ts';
import { Machines } from '../../../../kube/kinds/resources.ts';
import { Label } from '../../../../kube/kinds/wire-keys.ts';
import { createdAt, labelOf } from '../../../../kube/rules/metadata.ts';
import type { Request } from '../../world/wire.ts';
import { expiryOf, type Fleet, isLive, isReady, nameOf, nodeOf, phaseOf } from '../fleet.ts';
import type { Judge } from '../judge.ts';

/** A pass that finds the Node ready goes through `Pending` without storing it. */
const unborn = ['Pending', 'Running', 'Available', 'Failed'];
const successors: Record<string, string[]> = {
  '': [...unborn, 'CrashLoopBackOff'],
  CrashLoopBackOff: unborn,
  Pending: ['Running', 'Failed'],
  Running: ['Unknown'],
  Unknown: ['Running', 'Failed'],
  Failed: ['Running'],
  InPlaceUpdating: ['InPlaceUpdateSuccessful', 'InPlaceUpdateFailed'],
  InPlaceUpdateFailed: ['InPlaceUpdateSuccessful', 'Failed'],
  InPlaceUpdateSuccessful: ['Running', 'Unknown'],
};

/** Phases follow each other as documented, no timeout strikes early, and a group loses one machine at a time. */
export function judgeHealth(judge: Judge): void {
  judge.onWrite(Machines, ({ before, after }, request) => {
    if (!before || !after || phaseOf(before) === phaseOf(after)) return;
    const [from, to] = [phaseOf(before), phaseOf(after)];
    const isLegal = isLive(after) ? to === 'InPlaceUpdating' || successors[from]?.includes(to) : to === 'Terminating';
    if (!isLegal) judge.object('phases follow their table', `${nameOf(after)} went from "${from}" to "${to}"`);
    if (to !== 'Failed') return;
    if (from === 'Unknown') judgeHealthTimeout(judge, before, request);
    else if (from === 'Pending' && judge.world.now() < createdAt(after) + judge.world.settings.machineCreationTimeout) {
      judge.object('no timeout strikes early', `${nameOf(after)} still had time to join`);
    }
  });
}

function judgeHealthTimeout(judge: Judge, machine: Machine, request: Request): void {
  const states = judge.during(request);
  const unknownFor = judge.world.now() - Date.parse(machine.status?.currentStatus?.lastUpdateTime ?? '');
  if (unknownFor < judge.world.settings.machineHealthTimeout - second) {
    judge.object('no timeout strikes early', `${nameOf(machine)} was Unknown for only ${unknownFor} ms`);
  }
  if (states.every((fleet) => isReady(nodeOf(fleet, machine)))) {
    judge.object('no healthy machine fails', `the Node of ${nameOf(machine)} is ready`);
  }
  const group = labelOf(machine, Label.deploymentName);
  const isBlocked = ({ machines }: Fleet): boolean =>
    machines.some((other) => labelOf(other, Label.deploymentName) === group && blocks(other));
  if (group && states.every(isBlocked)) {
    judge.object('unhealthy machines are replaced one at a time', `${nameOf(machine)} did not wait for its turn`);
  }
}

function blocks(machine: Machine): boolean {
  return !isLive(machine) || !(/^(Running|Unknown|InPlaceUpdateFailed)$/.test(phaseOf(machine)) || expiryOf(machine));
}
