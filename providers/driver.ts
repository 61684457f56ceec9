/** What a cloud must offer. Every operation returns promptly, is safe to repeat, and ignores other namespaces' VMs. */
import type { PersistentVolumeSpec } from '../kube/kinds/core.ts';
import type { Address, Machine } from '../kube/kinds/machine.ts';
import type { MachineClass } from '../kube/kinds/machine-class.ts';

/** Values are bytes, since user data may be compressed. */
export type SecretData = Readonly<Record<string, Buffer>>;

export interface ClassRequest {
  readonly machineClass: MachineClass;
  readonly secret: SecretData;
  readonly signal: AbortSignal;
  /** Throws once the deadline has passed. A worker that was frozen runs on for a moment before its signal fires. */
  readonly checkDeadline?: (() => void) | undefined;
}

/** A Machine, or the stand-in for a VM that has none. */
export interface MachineIdentity extends Pick<Machine, 'spec' | 'status'> {
  readonly metadata: Partial<Machine['metadata']> & { readonly name: string; readonly namespace: string };
}

export interface MachineRequest extends ClassRequest {
  readonly machine: MachineIdentity;
  /**
   * From the `InProgress` that the last call of this operation gave. It may be lost or out of date, and whoever can
   * edit the Machine can change it, so a driver must also work without it, and must not trust it.
   */
  readonly handle?: string | undefined;
}

export interface CreateRequest extends MachineRequest {
  /** The same for every call of one attempt, so that an idempotent cloud makes one VM for them all. */
  readonly token: string;
  /** Throws once it is too late to begin. In another process the call begins, and its deadline runs, when it arrives. */
  readonly checkStart?: (() => void) | undefined;
}

export type TurnRequest = Pick<MachineRequest, 'machineClass' | 'machine'>;

export interface Vm {
  readonly providerID: string;
  readonly nodeName: string;
  readonly addresses?: readonly Address[] | undefined;
  readonly lastKnownState?: string | undefined;
}

/** `gone` is a VM that the cloud has ended for good, though it still shows it. */
export const vmStates = ['running', 'stopped', 'gone'] as const;
export type VmState = (typeof vmStates)[number];

export interface VmStatus extends Vm {
  /** A driver that does not say means `running`. */
  readonly state?: VmState | undefined;
  /** The machine that the VM's tags name. */
  readonly machineName?: string | undefined;
  /** The VM exists but still needs `initialize`. */
  readonly uninitialized?: boolean | undefined;
}

export interface ListedVm {
  readonly providerID: string;
  readonly machineName: string;
  /** Absent on a VM that upstream made. */
  readonly namespace?: string | undefined;
}

export interface Traits {
  /** Whether create calls with one token give one VM. */
  readonly idempotentCreate: boolean;
  /** No call takes effect later than this after it began. */
  readonly callDeadlineMs: number;
  /** How long a new VM may stay hidden from status and list. */
  readonly readLagMs: number;
}

/**
 * Operations fail with a `DriverError` (`Unimplemented` for an optional one that is not offered), or are held back with
 * `Deferred`. Create, initialize and delete may also answer `InProgress`. Status and delete refuse a VM that lacks the
 * class's ownership tags with `FailedPrecondition`.
 */
export interface Driver {
  traits(request: ClassRequest): Promise<Traits>;
  /** Fails with `Deferred` if a create is known to have to wait. It makes no call to the cloud. */
  awaitTurn?(request: TurnRequest): Promise<void>;
  create(request: CreateRequest): Promise<Vm>;
  /** Optional: set-up after creation. */
  initialize(request: MachineRequest): Promise<Vm>;
  /** Optional: finds the machine's VM, or fails with `NotFound`. Only the VM of `spec.providerID` can be `gone`. */
  status(request: MachineRequest): Promise<VmStatus>;
  /** Also removes what a half-finished create left. Succeeds once nothing is there. */
  delete(request: MachineRequest): Promise<{ readonly lastKnownState?: string | undefined }>;
  /** Optional: every VM of the class's cluster. */
  list(request: ClassRequest): Promise<ListedVm[]>;
  /** Optional: the cloud's ids for those of the volumes that are its own. */
  volumeIds(request: ClassRequest & { readonly volumes: readonly PersistentVolumeSpec[] }): Promise<string[]>;
}

/** Finds the driver for a class's `provider`, loading it on first use. */
export type Drivers = (provider: string) => Promise<Driver | undefined>;
