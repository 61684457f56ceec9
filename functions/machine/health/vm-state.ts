/** Asks the provider what has become of the VM of a machine whose Node is not Ready, or that is being deleted. */
import { minute, second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines } from '../../../kube/kinds/resources.ts';
import { attemptOf, doubtUntil } from '../../../kube/rules/create-attempt.ts';
import { hadJoined, instanceOf, phaseSince } from '../../../kube/rules/machine-state.ts';
import { createdAt } from '../../../kube/rules/metadata.ts';
import { shareVm } from '../../../kube/rules/node-claims.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import type { MachineIdentity, VmState, VmStatus } from '../../../providers/driver.ts';
import { Deferred, DriverError, hasCode } from '../../../providers/errors.ts';
import type { Cloud } from '../../runtime/cloud/cloud.ts';
import { requireCloud, UnmetPrecondition } from '../preconditions.ts';
import { scanAll } from '../scan-all.ts';
import type { MachineScope } from '../scope.ts';

/** `unconfirmed`: the provider finds neither this VM nor any other, as with credentials for the wrong account. */
export type VmVerdict = VmState | 'unconfirmed';

/** A drain takes several passes a second. */
const askAgainAfter = 8 * second;
const witnessKeptFor = 10 * minute;
/** How many other machines are asked after, where the driver has no list. */
const witnessesTried = 5;

/** In any doubt, such as an error of the provider, the VM counts as running. */
export async function judgeVm(scope: MachineScope): Promise<VmVerdict> {
  const { pass, machine, node, vm } = scope;
  if (vm) return stateOf(machine, vm);
  if (!machine.spec?.providerID || conditionOf(node, 'Ready')?.status === 'True') return 'running';
  const note = `vm-state/${machine.metadata.uid}`;
  const recent = await pass.notes.get(note);
  if (recent) return recent as VmVerdict;
  const verdict = await askProvider(scope).catch((error: unknown): VmVerdict => {
    if (!(error instanceof DriverError || error instanceof Deferred || error instanceof UnmetPrecondition)) throw error;
    pass.log.debug({ cause: error.message }, 'the state of the VM is not known');
    return 'running';
  });
  if (verdict !== 'gone') await pass.notes.set(note, verdict, askAgainAfter);
  return verdict;
}

/**
 * For a VM that was not found although its Node is Ready. One such Node may have just lost its VM, but two, while the
 * provider finds no VM at all, are running where these credentials do not look.
 */
export async function seemsWrongAccount(scope: MachineScope): Promise<boolean> {
  const { pass, machine } = scope;
  if ((await askProvider(scope)) !== 'unconfirmed') return false;
  // That the other machines have been forced out meanwhile explains nothing.
  if (pass.previous?.reason === 'vm-not-found') return true;
  const note = `ready-machines/${machine.metadata.namespace}`;
  if (await pass.notes.get(note)) return true;
  if (!(await joinedOthers(scope)).some(isReady)) return false;
  await pass.notes.set(note, 'several', askAgainAfter);
  return true;
}

/** A driver that looks by name may answer for another VM than the recorded one. */
function stateOf(machine: MachineIdentity, { providerID, state = 'running' }: VmStatus): VmState {
  return instanceOf(providerID) === instanceOf(machine.spec?.providerID) ? state : 'running';
}

async function askProvider(scope: MachineScope): Promise<VmVerdict> {
  const { pass, machine } = scope;
  const cloud = await requireCloud(scope);
  const askedAt = pass.clock.now();
  const vm = await find(cloud, machine);
  if (vm) return stateOf(machine, vm);
  const traits = await cloud.traits();
  const visibleAt = Math.max(createdAt(machine) + traits.readLagMs, doubtUntil(attemptOf(machine), traits));
  return askedAt < visibleAt ? 'running' : confirmNotFound(scope, cloud);
}

async function find(cloud: Cloud, machine: MachineIdentity): Promise<VmStatus | undefined> {
  try {
    return await cloud.status(machine);
  } catch (error) {
    if (hasCode(error, 'NotFound')) return undefined;
    throw error;
  }
}

/**
 * "Not found" is believed while the same credentials do find a witness: the VM of another machine that had joined. A
 * VM that never joined may have been made in the wrong account. The note saves the next machine the search for one.
 */
async function confirmNotFound(scope: MachineScope, cloud: Cloud): Promise<VmVerdict> {
  const { pass, machine } = scope;
  const { namespace } = machine.metadata;
  const note = `vm-witness/${namespace}/${cloud.machineClass.metadata.name}`;
  const known = await pass.notes.get(note);
  if (known === 'none') return 'unconfirmed';
  if (known && (await find(cloud, JSON.parse(known)))) return 'gone';

  const others = await joinedOthers(scope);
  others.sort((a, b) => Number(isReady(b)) - Number(isReady(a)) || phaseSince(b) - phaseSince(a));
  const found = await foundAmong(cloud, machine, others);
  if (found === machine) return 'running';
  const witness = found && {
    metadata: { namespace, name: found.metadata.name },
    spec: { providerID: found.spec?.providerID },
  };
  await pass.notes.set(note, witness ? JSON.stringify(witness) : 'none', witness ? witnessKeptFor : askAgainAfter);
  return witness ? 'gone' : 'unconfirmed';
}

async function joinedOthers({ pass, machine }: MachineScope): Promise<Machine[]> {
  const all = await scanAll(pass.cluster.control, Machines, { namespace: machine.metadata.namespace });
  return all.filter((other) => other.spec?.providerID && hadJoined(other) && !shareVm(other, machine));
}

const isReady = (machine: Machine): boolean => conditionOf(machine, 'Ready')?.status === 'True';

/** The first of the machines whose VM the provider finds. */
async function foundAmong(cloud: Cloud, machine: Machine, others: readonly Machine[]): Promise<Machine | undefined> {
  try {
    const listed = new Set((await cloud.list()).map(({ providerID }) => instanceOf(providerID)));
    return [machine, ...others].find(({ spec }) => listed.has(instanceOf(spec?.providerID)));
  } catch (error) {
    if (!hasCode(error, 'Unimplemented')) throw error;
  }
  for (const other of others.slice(0, witnessesTried)) if (await find(cloud, other)) return other;
  return undefined;
}
