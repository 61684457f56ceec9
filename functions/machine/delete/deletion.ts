/** Takes a deleted machine apart: pods, then VM, then Node, then our finalizer. Every step is safe to repeat. */
import { isConflict, KubeError } from '../../../kube/client/errors.ts';
import { modify } from '../../../kube/client/modify.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { parseTime } from '../../../kube/kinds/time.ts';
import { Finalizer } from '../../../kube/kinds/wire-keys.ts';
import { attemptOf } from '../../../kube/rules/create-attempt.ts';
import { hasYetToJoin, nodeNameOf, phaseOf } from '../../../kube/rules/machine-state.ts';
import { removeFinalizer } from '../../../kube/rules/metadata.ts';
import { DriverError, hasCode } from '../../../providers/errors.ts';
import type { Failed, Outcome, Waiting } from '../../../queue/ports.ts';
import { type Cloud, openCloud } from '../../cloud/cloud.ts';
import { describeError } from '../../cloud/failures.ts';
import { failed, gone, settled } from '../../runtime/outcome.ts';
import { retryDelay } from '../../runtime/settings.ts';
import { releaseToken } from '../create/bootstrap-token.ts';
import { drainNode } from '../drain/drain.ts';
import { removeVolumeAttachments } from '../drain/volume-attachments.ts';
import { findVm } from '../find-vm.ts';
import { nudgeGate } from '../health/meltdown-gate.ts';
import { measureDuration } from '../metrics.ts';
import { belongsToAnotherVm, readNode, readOwnNode } from '../node/own-node.ts';
import { Obstacle, requireClass, requireDriver, requireUserData } from '../preconditions.ts';
import { retryAfter } from '../retry-policy.ts';
import type { MachineScope } from '../scope.ts';
import { keepLastKnownState, report } from '../status.ts';
import { type DeletionStep, describeStep, storedStep } from './markers.ts';

/** Until the Node has been told why it goes, this is the only trace of the phase that `Terminating` replaced. */
const hadFailed = 'The machine had failed. ';

export function deleteMachine(scope: MachineScope): Promise<Outcome> {
  return new Deletion(scope).run();
}

/** No driver call was ever made for it, so there is nothing to take apart. */
function isUntouched(machine: Machine): boolean {
  return !phaseOf(machine) && !machine.spec?.providerID && !nodeNameOf(machine) && !attemptOf(machine);
}

class Deletion {
  readonly #scope: MachineScope;
  readonly #wasFailed: boolean;
  #step: DeletionStep;
  #node: Node | undefined;
  #cloud: Cloud | undefined;
  #forcedBecause = 'The drain was forced';

  constructor(scope: MachineScope) {
    const { machine } = scope;
    this.#scope = scope;
    this.#step = storedStep(machine) ?? 'findVm';
    this.#wasFailed =
      phaseOf(machine) === 'Failed' || (machine.status?.lastOperation?.description?.startsWith(hadFailed) ?? false);
  }

  async run(): Promise<Outcome> {
    const { pass, machine } = this.#scope;
    const begun = storedStep(machine) !== undefined;
    // Upstream's MachineSet overwrites the phase, which leaves open whether the machine had joined.
    const mayHoldToken = !begun && (hasYetToJoin(machine) || phaseOf(machine) === 'Terminating');
    if (pass.cluster.target && mayHoldToken) await releaseToken(pass, pass.cluster.target, machine);
    try {
      if (this.#step !== 'deleteNode' && this.#step !== 'release') await requireClass(this.#scope);
      if (!begun) this.#enter('findVm', 'The machine is being deleted');
      for (;;) {
        const outcome = await this.#steps[this.#step]();
        if (outcome) return outcome;
      }
    } catch (error) {
      if (error instanceof Obstacle && isUntouched(machine)) return this.#release();
      return this.#recordFailure(error);
    }
  }

  /** Each step either enters the next, or gives the outcome of the pass. */
  readonly #steps: Record<DeletionStep, () => Promise<Outcome | undefined>> = {
    findVm: () => this.#findVm(),
    drain: () => this.#drain(),
    deleteVolumeAttachments: () => this.#deleteVolumeAttachments(),
    deleteVm: () => this.#deleteVm(),
    deleteNode: () => this.#deleteNode(),
    release: () => this.#release(),
  };

  async #findVm(): Promise<Waiting | undefined> {
    const wait = await findVm(this.#scope, () => this.#openCloud());
    return wait ? this.#halt('Processing', wait) : this.#enter('drain', 'The Node is drained first');
  }

  async #drain(): Promise<Waiting | undefined> {
    const { pass, machine } = this.#scope;
    const nodeName = nodeNameOf(machine);
    if (!pass.cluster.target || !nodeName) return this.#enter('deleteVm', 'There is no Node to drain');
    const node = await readNode(pass, pass.cluster.target, nodeName);
    if (node && (await belongsToAnotherVm(pass, node, machine))) {
      return this.#enter('deleteVm', `Node ${nodeName} belongs to another VM, and is left alone`);
    }

    const result = await drainNode(pass, pass.cluster.target, {
      occasion: 'deletion',
      machine,
      node,
      nodeName,
      wasFailed: this.#wasFailed,
      volumeIds: async (volumes) => (await this.#openCloud()).volumeIds(volumes),
    });
    this.#node = result.node;
    if (result.state === 'drained') return this.#enter('deleteVm', 'The Node is drained');
    if (result.state !== 'forced')
      return this.#halt(result.state === 'failed' ? 'Failed' : 'Processing', result.outcome);
    this.#forcedBecause = result.message;
    return this.#enter('deleteVolumeAttachments', result.message);
  }

  async #deleteVolumeAttachments(): Promise<undefined> {
    const { target } = this.#scope.pass.cluster;
    if (target) await removeVolumeAttachments(target, await this.#ownNode());
    // The description goes on saying why the drain was forced, and what went wrong in it.
    return this.#enter('deleteVm', this.#forcedBecause);
  }

  /** Called even without a known VM, since a create that failed half way may have left disks or interfaces. */
  async #deleteVm(): Promise<undefined> {
    const scope = this.#scope;
    const cloud = await this.#openCloud();
    await scope.save();
    try {
      scope.stage(keepLastKnownState((await cloud.delete(scope.machine)).lastKnownState));
    } catch (error) {
      if (!hasCode(error, 'NotFound')) throw error;
    }
    const deletedAt = parseTime(scope.machine.metadata.deletionTimestamp) ?? scope.pass.clock.now();
    measureDuration(scope, cloud.machineClass, 'delete', deletedAt);
    return this.#enter('deleteNode', 'The VM is deleted');
  }

  async #deleteNode(): Promise<undefined> {
    const { target } = this.#scope.pass.cluster;
    const node = await this.#ownNode();
    if (target && node) {
      const released = await modify(target, Nodes, node, (draft) => removeFinalizer(draft, Finalizer.node));
      if (released) await target.delete(Nodes, released);
    }
    return this.#enter('release', 'The VM and the Node are deleted');
  }

  async #release(): Promise<Outcome> {
    const scope = this.#scope;
    const outlivesUs = scope.machine.metadata.finalizers?.some((finalizer) => finalizer !== Finalizer.manager);
    if (outlivesUs) await scope.save();
    const { pass, stored } = scope;
    const left = await modify(pass.cluster.control, Machines, stored, (draft) =>
      removeFinalizer(draft, Finalizer.manager),
    );
    await pass.remember(stored, 'Its VM and its Node are deleted.');
    await nudgeGate(scope);
    return left?.metadata.finalizers?.length ? settled : gone;
  }

  /** A Node that was missing is looked for again, since it may have registered while its VM was being deleted. */
  async #ownNode(): Promise<Node | undefined> {
    const { pass, machine } = this.#scope;
    this.#node ??= pass.cluster.target && (await readOwnNode(pass, pass.cluster.target, machine));
    return this.#node;
  }

  async #openCloud(): Promise<Cloud> {
    if (this.#cloud) return this.#cloud;
    const machineClass = await requireClass(this.#scope);
    await requireDriver(this.#scope, machineClass);
    const cloud = await openCloud(this.#scope.pass, machineClass);
    // What kept the VM from being created, such as a mistyped Secret name, would make every call fail too.
    if (isUntouched(this.#scope.stored)) requireUserData(cloud);
    this.#cloud = cloud;
    return cloud;
  }

  #enter(step: DeletionStep, text: string): undefined {
    this.#step = step;
    this.#describe('Processing', text);
  }

  #halt(state: 'Processing' | 'Failed', outcome: Waiting): Waiting {
    this.#describe(state, outcome.message);
    return outcome;
  }

  #describe(state: 'Processing' | 'Failed', text: string, errorCode?: string): void {
    const prefix = this.#wasFailed && (this.#step === 'findVm' || this.#step === 'drain') ? hadFailed : '';
    const description = describeStep(prefix + text, this.#step);
    const now = this.#scope.pass.clock.now();
    this.#scope.stage(report('Terminating', { type: 'Delete', state, description, errorCode }, now));
  }

  async #recordFailure(error: unknown): Promise<Failed> {
    const scope = this.#scope;
    const { pass, machine } = scope;
    let outcome: Failed;
    if (error instanceof DriverError) {
      const finding = this.#step === 'findVm';
      const message = `The provider could not ${finding ? 'look up' : 'delete'} the VM: ${describeError(error)}`;
      outcome = failed('retry', message, retryAfter(finding ? 'findForDeletion' : 'delete', error, pass.settings));
      scope.stage(keepLastKnownState(error.lastKnownState));
    } else if (error instanceof KubeError && !isConflict(error)) {
      outcome = failed('retry', `The deletion met an error of the API server: ${error.message}`, retryDelay.short);
    } else {
      if (error instanceof Obstacle) this.#describe('Failed', error.message);
      throw error;
    }
    this.#describe('Failed', outcome.message, error instanceof DriverError ? error.code : undefined);
    if (await scope.save()) await pass.events.warn(machine, 'DeletionFailed', outcome.message);
    return outcome;
  }
}
