/** The driver contract, as checks that run in order on up to three VMs. */
import type { Vm, VmStatus } from '../driver.ts';
import { hasCode } from '../errors.ts';
import { expect, Skipped, type Trial } from './trial.ts';

export interface Check {
  readonly name: string;
  /** It calls an operation that a driver may answer with `Unimplemented`. */
  readonly optional?: true;
  run(trial: Trial): Promise<void>;
}

/** The machine that most checks share, and its VM. */
function first(trial: Trial): { name: string; vm: Vm } {
  const name = trial.nameOf('first');
  const [vm] = trial.made.get(name) ?? [];
  if (!vm) throw new Skipped('create made no VM');
  return { name, vm };
}

/** As the controller compares them: clouds change the letter case, and what comes before the instance. */
function isSameVm(one: string, other: string): boolean {
  return one.split('/').at(-1)?.toLowerCase() === other.split('/').at(-1)?.toLowerCase();
}

async function shows(trial: Trial, name: string, vm: Vm): Promise<boolean> {
  return (await trial.shownIds(trial.machine(name))).some((id) => isSameVm(id, vm.providerID));
}

async function expectAlive(trial: Trial, complaint: string): Promise<void> {
  const { name, vm } = first(trial);
  expect(await shows(trial, name, vm), complaint);
}

async function expectSameVm(trial: Trial, attempt: number): Promise<void> {
  const { name, vm } = first(trial);
  const { providerID } = await trial.create(name, attempt);
  expect(isSameVm(providerID, vm.providerID), `it made ${providerID} beside ${vm.providerID}`);
}

async function expectGone(trial: Trial, name: string, vm: Vm): Promise<void> {
  const isGone = async (): Promise<boolean> => !(await shows(trial, name, vm));
  await trial.eventually(isGone, `${vm.providerID} still shows after its deletion`);
}

export const checks: readonly Check[] = [
  {
    name: 'traits are stated',
    async run(trial): Promise<void> {
      trial.traits = await trial.call(trial.machine(trial.nameOf('first')), (request) => trial.driver.traits(request));
    },
  },
  {
    name: 'status says NotFound for a machine with no VM',
    optional: true,
    async run(trial): Promise<void> {
      const found = await trial.statusId(trial.machine(trial.nameOf('absent')));
      expect(!found, `it found ${found}`);
    },
  },
  {
    name: 'delete succeeds for a machine with no VM',
    run: (trial) => trial.delete(trial.machine(trial.nameOf('absent'))),
  },
  {
    name: 'create gives a provider id and a node name',
    async run(trial): Promise<void> {
      const { nodeName } = await trial.create(trial.nameOf('first'), 1);
      expect(nodeName, 'the node name is empty');
    },
  },
  {
    name: 'create with the same token gives the same VM',
    async run(trial): Promise<void> {
      if (!trial.traits.idempotentCreate) throw new Skipped('create is not said to be idempotent');
      await expectSameVm(trial, 1);
    },
  },
  {
    name: 'status finds the VM by its machine name, within the read lag',
    optional: true,
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      await trial.eventually(() => trial.statusId(trial.machine(name)), 'it still says NotFound');
      const found = await trial.call(trial.machine(name), (request) => trial.driver.status(request));
      expect(
        isSameVm(found.providerID, vm.providerID),
        `it gives ${found.providerID}, but create gave ${vm.providerID}`,
      );
      expect((found.state ?? 'running') === 'running', `it says that the new VM is ${found.state}`);
      expect(found.nodeName === vm.nodeName, `it gives the node ${found.nodeName}, but create gave ${vm.nodeName}`);
    },
  },
  {
    name: 'list shows the VM with its machine name and namespace, within the read lag',
    optional: true,
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      await trial.eventually(async () => {
        const vms = await trial.call(trial.machine(name), (request) => trial.driver.list(request));
        const listed = vms.find(({ providerID }) => isSameVm(providerID, vm.providerID));
        if (!listed) return false;
        expect(listed.machineName === name, `its machine name is ${JSON.stringify(listed.machineName)}`);
        expect(listed.namespace === trial.namespace, `its namespace is ${JSON.stringify(listed.namespace)}`);
        return true;
      }, `${vm.providerID} is missing`);
    },
  },
  {
    name: 'initialize finishes the VM, and may be repeated',
    optional: true,
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      const machine = trial.machine(name, vm);
      for (const time of ['first', 'second']) {
        const { providerID } = await trial.call(machine, (request) => trial.driver.initialize(request));
        expect(
          isSameVm(providerID, vm.providerID),
          `the ${time} call gives ${providerID}, but create gave ${vm.providerID}`,
        );
      }
    },
  },
  {
    name: 'status no longer asks for initialize',
    optional: true,
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      const status = (): Promise<VmStatus> =>
        trial.call(trial.machine(name, vm), (request) => trial.driver.status(request));
      await trial.eventually(async () => !(await status()).uninitialized, 'it still says uninitialized');
    },
  },
  {
    name: "create with a new token gives the machine's VM rather than a second one",
    run: (trial) => expectSameVm(trial, 2),
  },
  {
    name: 'another namespace can neither see nor delete the VM',
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      const elsewhere = trial.nameOf('elsewhere');
      for (const stranger of [trial.machine(name, undefined, elsewhere), trial.machine(name, vm, elsewhere)]) {
        const seen = await trial.shownIds(stranger).catch((error: unknown) => {
          throw hasCode(error, 'PermissionDenied') ? new Skipped('the credentials serve one namespace only') : error;
        });
        expect(seen.length === 0, `status or list shows it ${seen[0]}`);
        await trial.delete(stranger);
        await expectAlive(trial, 'its delete removed the VM');
      }
    },
  },
  {
    name: "status and delete refuse a VM that lacks the class's ownership tags",
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      const own = trial.providerSpec;
      const edited = JSON.stringify(own).replace(/kubernetes[.-]io[/-]cluster[/-]/g, '$&x');
      if (edited === JSON.stringify(own)) throw new Skipped('the class has no kubernetes.io cluster tag');
      trial.providerSpec = JSON.parse(edited);
      try {
        for (const operation of ['status', 'delete'] as const) {
          const call = trial.call<unknown>(trial.machine(name, vm), (request) => trial.driver[operation](request));
          const answer = await call.catch((error: unknown) => error);
          if (operation === 'status' && hasCode(answer, 'Unimplemented')) continue;
          expect(hasCode(answer, 'FailedPrecondition'), `${operation} did not fail with FailedPrecondition`);
          expect(/cluster[/-]x/.test(answer.message), `${operation} does not name the missing tag`);
        }
      } finally {
        trial.providerSpec = own;
      }
      await expectAlive(trial, 'the refused delete removed the VM');
    },
  },
  {
    name: "delete with no provider id removes that machine's VM and no other",
    async run(trial): Promise<void> {
      first(trial);
      const name = trial.nameOf('second');
      const vm = await trial.create(name, 1);
      const machine = trial.machine(name);
      await trial.eventually(async () => (await trial.shownIds(machine)).length > 0, `${vm.providerID} never shows`);
      await trial.delete(machine);
      await expectGone(trial, name, vm);
      await expectAlive(trial, "it removed another machine's VM");
    },
  },
  {
    name: 'delete removes a VM by its provider id, and may be repeated',
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      const standIn = trial.machine(name, { providerID: vm.providerID, nodeName: '' });
      await trial.delete(standIn);
      await trial.delete(standIn);
      await expectGone(trial, name, vm);
    },
  },
  {
    name: 'status does not call a deleted VM running or stopped',
    optional: true,
    async run(trial): Promise<void> {
      const { name, vm } = first(trial);
      await trial.eventually(async () => !(await trial.statusId(trial.machine(name, vm))), 'it still does');
    },
  },
  {
    name: 'operations in progress finish, with one VM, when their handles are lost',
    async run(trial): Promise<void> {
      if (!trial.hasTakenLong) throw new Skipped('no call answered "in progress"');
      const name = trial.nameOf('third');
      const machine = trial.machine(name);
      trial.losesHandles = true;
      try {
        const vm = await trial.create(name, 1);
        await trial.eventually(async () => (await trial.shownIds(machine)).length > 0, `${vm.providerID} never shows`);
        const twin = (await trial.shownIds(machine)).find((id) => !isSameVm(id, vm.providerID));
        expect(!twin, `it made ${twin} beside ${vm.providerID}`);
        await trial.delete(trial.machine(name, vm));
        await expectGone(trial, name, vm);
      } finally {
        trial.losesHandles = false;
      }
    },
  },
  {
    name: "volume ids leave out other providers' volumes",
    optional: true,
    async run(trial): Promise<void> {
      const volumes = [
        { csi: { driver: 'csi.example.com', volumeHandle: 'foreign' } },
        { hostPath: { path: '/data' } },
      ];
      const ids = await trial.call(trial.machine(trial.nameOf('first')), (request) =>
        trial.driver.volumeIds({ ...request, volumes }),
      );
      expect(ids.length === 0, `it gives ${ids.join(', ')}`);
    },
  },
];
