import pTimeout from 'p-timeout';
import type { PersistentVolumeSpec } from '../../../kube/kinds/core.ts';
import { formatDuration, second } from '../../../kube/kinds/duration.ts';
import type { MachineClass } from '../../../kube/kinds/machine-class.ts';
import type {
  ClassRequest,
  Driver,
  ListedVm,
  MachineIdentity,
  SecretData,
  Traits,
  Vm,
  VmStatus,
} from '../../../providers/driver.ts';
import { Deferred, DriverError, hasCode } from '../../../providers/errors.ts';
import { checkVmEvidence, type VmEvidence } from '../evidence.ts';
import type { Act, Pass } from '../pass.ts';
import { readSecretData } from './class-secrets.ts';
import { sanitize, sanitizeResult } from './failures.ts';
import { type Check, checks } from './results.ts';

type Call<T> = (driver: Driver, request: ClassRequest) => Promise<T>;

/** Each operation by the name that upstream's metrics give it, with what it does to the cloud and what it may answer. */
const operations = {
  traits: { act: 'read', check: checks.traits },
  create_machine: { act: 'change', check: checks.vm },
  initialize_machine: { act: 'change', check: checks.vm },
  delete_machine: { act: 'delete', check: checks.deletion },
  get_machine_status: { act: 'read', check: checks.vm },
  list_machine: { act: 'read', check: checks.list },
  get_volume_ids: { act: 'read', check: checks.volumeIds },
} satisfies Record<string, { act: Act; check: Check }>;

type Operation = keyof typeof operations;

const traitsDeadlineMs = 10 * second;

export async function openCloud(pass: Pass, machineClass: MachineClass): Promise<Cloud> {
  return new Cloud(pass, machineClass, await readSecretData(pass, machineClass));
}

/**
 * A class's driver, as one pass may use it. A call is made only under the lock and with consent, ends by its deadline,
 * and gives a checked result. What the driver throws is passed on without any secret.
 */
export class Cloud {
  readonly machineClass: MachineClass;
  readonly secret: SecretData;
  readonly #pass: Pass;
  readonly #confidential: SecretData;
  #traits: Promise<Traits> | undefined;

  /** `alsoConfidential` is kept out of error texts like the secret itself, but is not sent. */
  constructor(pass: Pass, machineClass: MachineClass, secret: SecretData, alsoConfidential: SecretData = {}) {
    this.#pass = pass;
    this.machineClass = machineClass;
    this.secret = secret;
    this.#confidential = { ...secret, ...alsoConfidential };
  }

  traits(): Promise<Traits> {
    this.#traits ??= this.#guard('traits', traitsDeadlineMs, undefined, (driver, request) =>
      driver.traits(request),
    ).catch((error: unknown) => {
      // Callers take these two codes for answers about a VM.
      throw hasCode(error, 'NotFound', 'Unimplemented') ? new DriverError('Internal', error.message) : error;
    });
    return this.#traits;
  }

  async awaitTurn(machine: MachineIdentity): Promise<void> {
    const { machineClass } = this;
    await (await this.#pass.drivers(machineClass.provider ?? ''))?.awaitTurn?.({ machineClass, machine });
  }

  /** The clock is read last of all, since a worker can freeze while its lock is being confirmed. */
  async create(machine: MachineIdentity, token: string, startBy: number, handle?: string): Promise<Vm> {
    const checkStart = (): void => {
      if (this.#pass.clock.now() > startBy) throw new Deferred('The create call was held up, and is begun anew', 0);
    };
    const vm = await this.#operate('create_machine', machine, (driver, request) => {
      checkStart();
      return driver.create({ ...request, machine, token, handle, checkStart });
    });
    this.#pass.log.info({ machine: machine.metadata.name, providerID: vm.providerID }, 'VM is created');
    return vm;
  }

  initialize(machine: MachineIdentity, handle?: string): Promise<Vm> {
    return this.#operate('initialize_machine', machine, (driver, request) =>
      driver.initialize({ ...request, machine, handle }),
    );
  }

  status(machine: MachineIdentity): Promise<VmStatus> {
    return this.#operate('get_machine_status', machine, (driver, request) => driver.status({ ...request, machine }));
  }

  /** The only way to delete a VM. */
  async delete(machine: MachineIdentity, evidence: VmEvidence, handle?: string): ReturnType<Driver['delete']> {
    checkVmEvidence(machine, evidence);
    const deletion = await this.#operate('delete_machine', machine, (driver, request) =>
      driver.delete({ ...request, machine, handle }),
    );
    const { metadata, spec } = machine;
    this.#pass.log.info(
      { machine: metadata.name, providerID: spec?.providerID, evidence: evidence.kind },
      'VM is deleted',
    );
    return deletion;
  }

  list(): Promise<ListedVm[]> {
    return this.#operate('list_machine', undefined, (driver, request) => driver.list(request));
  }

  volumeIds(volumes: readonly PersistentVolumeSpec[]): Promise<string[]> {
    return this.#operate('get_volume_ids', undefined, (driver, request) => driver.volumeIds({ ...request, volumes }));
  }

  async #operate<T>(operation: Operation, machine: MachineIdentity | undefined, call: Call<T>): Promise<T> {
    const { clock, meter } = this.#pass;
    const { callDeadlineMs } = await this.traits();
    await this.#pass.confirm(operations[operation].act);
    const labels = { provider: this.machineClass.provider ?? '', operation };
    const startedAt = clock.now();
    try {
      const result = await this.#guard(operation, callDeadlineMs, machine, call);
      meter.observe('mcm_cloud_api_driver_request_duration_seconds', labels, (clock.now() - startedAt) / second);
      return result;
    } catch (error) {
      if (error instanceof DriverError && !isAnswer(operation, error)) {
        meter.count('mcm_cloud_api_driver_requests_failed_total', { ...labels, error_code: error.code });
      }
      throw error;
    } finally {
      if (operations[operation].act !== 'delete') this.#pass.afterRead();
    }
  }

  async #guard<T>(
    operation: Operation,
    deadlineMs: number,
    machine: MachineIdentity | undefined,
    call: Call<T>,
  ): Promise<T> {
    const { machineClass, secret } = this;
    const { clock, deadline, drivers } = this.#pass;
    const provider = machineClass.provider ?? '';
    const limitMs = Math.min(deadlineMs, deadline - clock.now());
    if (limitMs <= 0) throw new Deferred('This run is over; the next one calls the provider', 0);
    const endsAt = clock.now() + limitMs;
    const checkDeadline = (): void => {
      if (clock.now() > endsAt) throw timedOut(operation, limitMs);
    };
    // A machine's name is in its user data too, but is no secret.
    const known = [
      machineClass.providerSpec,
      machineClass.metadata.namespace,
      machine?.metadata.name,
      machine?.spec?.providerID,
    ];
    try {
      const result = await within(limitMs, operation, async (signal) => {
        const driver = await drivers(provider);
        if (driver) return call(driver, { machineClass, secret, signal, checkDeadline });
        const message = `MachineClass ${machineClass.metadata.name} names the provider "${provider}", which has no driver; add one with --provider`;
        throw new DriverError('InvalidArgument', message);
      });
      const problem = operations[operation].check(result);
      if (!problem) return sanitizeResult(result, this.#confidential, known);
      throw new DriverError('Internal', `the driver's answer to ${operation} is unusable: ${problem}`, {
        inDoubt: true,
      });
    } catch (thrown) {
      throw sanitize(thrown, this.#confidential, known);
    }
  }
}

/** Every creation asks after a VM that is not there yet, and that is no failure of the provider's. */
function isAnswer(operation: string, { code }: DriverError): boolean {
  return code === 'Unimplemented' || (code === 'NotFound' && operation === 'get_machine_status');
}

function timedOut(operation: string, limitMs: number): DriverError {
  return new DriverError(
    'DeadlineExceeded',
    `the driver did not answer ${operation} within ${formatDuration(limitMs)}`,
  );
}

/** Ends on time even if the call ignores its signal. */
function within<T>(limitMs: number, operation: string, call: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const abort = new AbortController();
  const fallback = (): never => {
    const error = timedOut(operation, limitMs);
    abort.abort(new DOMException(error.message, 'TimeoutError'));
    throw error;
  };
  return pTimeout(call(abort.signal), { milliseconds: Math.max(1, limitMs), fallback });
}
