import { type Edit, modify, modifyStatus } from '../../kube/client/modify.ts';
import type { Node } from '../../kube/kinds/core.ts';
import { copyOf } from '../../kube/kinds/json.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { MachineClass } from '../../kube/kinds/machine-class.ts';
import { Machines, Nodes } from '../../kube/kinds/resources.ts';
import type { VmStatus } from '../../providers/driver.ts';
import type { Gone, Outcome } from '../../queue/ports.ts';
import type { Cloud } from '../runtime/cloud/cloud.ts';
import type { Pass, TargetApi } from '../runtime/pass.ts';

/** How one concern of a machine stands. */
export type Progress = Exclude<Outcome, Gone>;

/** Gives nothing when its concern needs no further pass. */
export type Step = (scope: MachineScope) => Promise<Progress | undefined>;

/** The Machine was removed, or replaced by a namesake, while its pass ran. */
export class Vanished extends Error {
  override readonly name = 'Vanished';
}

/**
 * The Machine that a pass works on. Changes to its status are staged, so that steps which follow each other at once
 * share one write.
 */
export class MachineScope {
  readonly pass: Pass;
  /** Once it has been read: the machine's own Node. Undefined means that it has none, never that a read failed. */
  node: Node | undefined;
  /** Undefined without a target cluster, and when a forced deletion has to do without it. */
  target: TargetApi | undefined;
  /** What the provider has said of the VM in this pass, if it was asked and found one. */
  vm: VmStatus | undefined;
  machineClass: MachineClass | undefined;
  cloud: Cloud | undefined;
  #stored: Machine;
  #machine: Machine;
  #staged: Edit<Machine>[] = [];

  constructor(pass: Pass, machine: Machine) {
    this.pass = pass;
    this.target = pass.cluster.target;
    this.#stored = machine;
    this.#machine = machine;
  }

  /** As it will be once the staged changes are saved. */
  get machine(): Machine {
    return this.#machine;
  }

  /** As the API server last gave it. */
  get stored(): Machine {
    return this.#stored;
  }

  stage(edit: Edit<Machine>): void {
    this.#staged.push(edit);
    this.#machine = copyOf(this.#machine);
    edit(this.#machine);
  }

  /** Writes the staged status, on top of whatever others have changed meanwhile. Says whether there was news. */
  async save(): Promise<boolean> {
    const edits = this.#staged;
    if (edits.length === 0) return false;
    const before = this.#stored;
    const saved = await modifyStatus(this.pass.cluster.control, Machines, this.#stored, (draft) =>
      applyAll(edits, draft),
    );
    this.#staged = [];
    this.adopt(saved);
    return saved !== before;
  }

  /** Writes the staged status, or fails with a conflict if the Machine is no longer the one that was judged. */
  async saveIfUnchanged(): Promise<void> {
    const wanted = this.#machine;
    this.#staged = [];
    this.#machine = this.#stored;
    this.adopt(await this.pass.cluster.control.updateStatus(Machines, wanted));
  }

  /** Writes metadata or spec at once. */
  async edit(edit: Edit<Machine>): Promise<void> {
    this.adopt(await modify(this.pass.cluster.control, Machines, this.#stored, edit));
  }

  /** As `edit`, but fails with a conflict if the Machine has changed. */
  async editIfUnchanged(edit: Edit<Machine>): Promise<void> {
    const draft = copyOf(this.#stored);
    edit(draft);
    this.adopt(await this.pass.cluster.control.update(Machines, draft));
  }

  /** Writes the Node's metadata or spec, if there is a Node. */
  async editNode(edit: Edit<Node>, write = modify): Promise<void> {
    if (this.target && this.node) this.node = await write(this.target, Nodes, this.node, edit);
  }

  editNodeStatus(edit: Edit<Node>): Promise<void> {
    return this.editNode(edit, modifyStatus);
  }

  /** Takes over the result of a write. */
  adopt(stored: Machine | undefined): void {
    if (!stored) throw new Vanished();
    this.#stored = stored;
    this.#machine = this.#staged.length > 0 ? applyAll(this.#staged, copyOf(stored)) : stored;
  }
}

function applyAll(edits: readonly Edit<Machine>[], draft: Machine): Machine {
  for (const edit of edits) edit(draft);
  return draft;
}
