/** Calls a driver the way the controller does, on behalf of made-up machines, and remembers what must be cleaned up. */
import { minute, second } from '../../kube/kinds/duration.ts';
import type { ClassRequest, Driver, MachineIdentity, MachineRequest, Traits, Vm } from '../driver.ts';
import { Deferred, DriverError, hasCode, InProgress } from '../errors.ts';
import type { Time } from '../shared/time.ts';

export interface TrialOptions extends Omit<ClassRequest, 'signal'> {
  readonly driver: Driver;
  readonly time: Time;
  /** Makes this run's machine names and tokens its own. */
  readonly runId: string;
}

/** The check cannot be made on this driver, which is no fault. */
export class Skipped extends Error {}

export function expect(condition: unknown, complaint: string): asserts condition {
  if (!condition) throw new Error(complaint);
}

const longestOperationMs = 20 * minute;

export class Trial {
  readonly driver: Driver;
  readonly namespace: string;
  traits: Traits = { idempotentCreate: false, callDeadlineMs: 30 * second, readLagMs: 0 };
  /** By machine name: the VMs that create returned. An empty list means that one may exist all the same. */
  readonly made = new Map<string, Vm[]>();
  /** Whether the driver has ever answered "in progress". */
  hasTakenLong = false;
  /** Plays a worker that dies each time before it has stored a handle. */
  losesHandles = false;
  providerSpec: TrialOptions['machineClass']['providerSpec'];
  readonly #options: TrialOptions;

  constructor(options: TrialOptions) {
    this.driver = options.driver;
    this.namespace = options.machineClass.metadata.namespace;
    this.providerSpec = options.machineClass.providerSpec;
    this.#options = options;
  }

  nameOf(role: string): string {
    return `millwright-check-${this.#options.runId}-${role}`;
  }

  machine(name: string, vm?: Vm, namespace = this.namespace): MachineIdentity {
    return {
      metadata: { name, namespace },
      spec: { providerID: vm?.providerID },
      status: { lastKnownState: vm?.lastKnownState },
    };
  }

  /** Holds the driver to its own deadline, and waits out its rate limits and long operations. */
  async call<T>(machine: MachineIdentity, operation: (request: MachineRequest) => Promise<T>): Promise<T> {
    const { machineClass: own, secret, time } = this.#options;
    const machineClass = {
      ...own,
      providerSpec: this.providerSpec,
      metadata: { ...own.metadata, namespace: machine.metadata.namespace },
    };
    const giveUpAt = time.now() + longestOperationMs;
    let handle: string | undefined;
    for (;;) {
      try {
        const signal = AbortSignal.timeout(this.traits.callDeadlineMs);
        return await operation({ machineClass, secret, machine, signal, handle });
      } catch (error) {
        if (!(error instanceof Deferred || error instanceof InProgress)) throw error;
        if (time.now() + error.waitMs > giveUpAt) throw error;
        if (error instanceof InProgress) {
          this.hasTakenLong = true;
          handle = this.losesHandles ? undefined : error.handle;
        }
        await time.sleep(error.waitMs);
      }
    }
  }

  async create(name: string, attempt: number): Promise<Vm> {
    const earlier = this.made.get(name);
    this.made.set(name, earlier ?? []);
    const token = `${name}-${attempt}`;
    try {
      const vm = await this.call(this.machine(name), (request) => this.driver.create({ ...request, token }));
      if (!earlier?.some(({ providerID }) => providerID === vm.providerID)) this.made.get(name)?.push(vm);
      return vm;
    } catch (error) {
      throw error instanceof DriverError && error.inDoubt
        ? new DriverError(error.code, `${error.message} (a VM named ${name} may still appear)`)
        : error;
    }
  }

  async delete(machine: MachineIdentity): Promise<void> {
    await this.call(machine, (request) => this.driver.delete(request));
  }

  /** The provider ids that status and list show for a machine, from whichever of them is offered. */
  async shownIds(machine: MachineIdentity): Promise<string[]> {
    const [status, list] = await Promise.allSettled([this.statusId(machine), this.listedIds(machine)]);
    const answers = [status, list].filter(
      (each) => each.status === 'fulfilled' || !hasCode(each.reason, 'Unimplemented'),
    );
    if (answers.length === 0) throw new Skipped('neither status nor list is offered');
    return answers.flatMap((each) => {
      if (each.status === 'rejected') throw each.reason;
      return each.value ?? [];
    });
  }

  async statusId(machine: MachineIdentity): Promise<string | undefined> {
    try {
      const { providerID, state } = await this.call(machine, (request) => this.driver.status(request));
      return state === 'gone' ? undefined : providerID;
    } catch (error) {
      if (hasCode(error, 'NotFound')) return undefined;
      throw error;
    }
  }

  async listedIds(machine: MachineIdentity): Promise<string[]> {
    const listed = await this.call(machine, (request) => this.driver.list(request));
    return listed.filter(({ machineName }) => machineName === machine.metadata.name).map((vm) => vm.providerID);
  }

  /** Allows the time that the driver says its writes take to show. */
  async eventually(holds: () => Promise<unknown>, complaint: string): Promise<void> {
    const { time } = this.#options;
    const giveUpAt = time.now() + this.traits.readLagMs + this.traits.callDeadlineMs;
    for (let pause = 100; !(await holds()); pause = Math.min(2 * pause, 5 * second)) {
      expect(time.now() < giveUpAt, complaint);
      await time.sleep(pause);
    }
  }
}
