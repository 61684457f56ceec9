import type { Driver, MachineRequest } from '../../../providers/driver.ts';
import { DriverError, type ErrorCode } from '../../../providers/errors.ts';
import { VirtualCloud } from '../../../providers/virtual/cloud.ts';
import type { VirtualVm } from '../../../providers/virtual/ledger.ts';

export type Operation = keyof Driver;
type RequestOf<O extends Operation> = Parameters<Driver[O]>[0];
type ResultOf<O extends Operation> = Awaited<ReturnType<Driver[O]>>;

/** A code or an error to fail with, or a function that answers and may let the cloud do its `usual` work. */
export type Answer<O extends Operation> =
  | ErrorCode
  | Error
  | ((request: RequestOf<O>, usual: () => Promise<ResultOf<O>>) => ResultOf<O> | Promise<ResultOf<O>>);

/** The product's own virtual cloud, with its knobs and ledger, whose answers a test can also script. */
export class Cloud extends VirtualCloud {
  readonly deleteWatchers: ((vm: VirtualVm, request: MachineRequest) => void)[] = [];
  readonly #next = new Map<Operation, unknown[]>();
  readonly #always = new Map<Operation, unknown>();

  /** Every VM ever made. */
  get vms(): readonly VirtualVm[] {
    return this.ledger.history;
  }

  get liveVms(): VirtualVm[] {
    return this.vms.filter((vm) => vm.deletedAt === undefined);
  }

  override async delete(request: MachineRequest): Promise<object> {
    const { namespace, name } = request.machine.metadata;
    const candidates = this.ledger.ofMachine(namespace, name);
    const result = await super.delete(request);
    for (const vm of candidates.filter(({ deletedAt }) => deletedAt !== undefined)) {
      for (const watcher of this.deleteWatchers) watcher(vm, request);
    }
    return result;
  }

  /** Answers the next calls of an operation, one answer each. `OK` leaves a call alone. */
  script<O extends Operation>(operation: O, ...answers: Answer<O>[]): void {
    this.#next.set(operation, [...(this.#next.get(operation) ?? []), ...answers]);
  }

  /** Answers every call that is not scripted, until `OK` is given. */
  always<O extends Operation>(operation: O, answer: Answer<O>): void {
    this.#always.set(operation, answer);
  }

  async answer<O extends Operation>(operation: O, request: RequestOf<O>): Promise<ResultOf<O>> {
    const answer = (this.#next.get(operation)?.shift() ?? this.#always.get(operation) ?? 'OK') as Answer<O>;
    const usual = (): Promise<ResultOf<O>> => Reflect.apply(this[operation], this, [request]);
    if (answer === 'OK') return usual();
    if (typeof answer === 'function') return answer(request, usual);
    throw typeof answer === 'string' ? new DriverError(answer, `${operation} failed, as scripted`) : answer;
  }
}
