/** The verdict on a stage. It reads only the cloud's ledger, which no fault touches and no controller can edit. */

/** What the ledger must show between two times. */
export interface Account {
  readonly from: number;
  readonly to: number;
  readonly made: number;
  readonly deleted: number;
  /** Each holds until the next. `most` counts every live VM, and `fewest` those whose Node has had the time to join. */
  readonly limits: readonly { from: number; fewest: number; most: number }[];
  /** The time before which a machine's VM may not be deleted. */
  keptUntil(machine: string): number;
}

const never = Number.POSITIVE_INFINITY;
const timeOfDay = (at) => new Date(at).toISOString().slice(11, 23);

/** Gives the broken promises, in words. */
export function judge(ledger, account: Account, joinMs: number): string[] {
  const vms = ledger.map(({ machine, createdAt, deletedAt }) => ({
    machine,
    born: Date.parse(createdAt),
    died: deletedAt ? Date.parse(deletedAt) : never,
  }));
  const isWithin = (at) => account.from <= at && at <= account.to;
  const made = vms.filter(({ born }) => isWithin(born));
  const deleted = vms.filter(({ died }) => isWithin(died));
  const moments = [...made.map(({ born }) => born), ...deleted.map(({ died }) => died)].sort((a, b) => a - b);

  return [
    ...made
      .filter((vm) => vms.find(({ machine }) => machine === vm.machine) !== vm)
      .map(({ machine, born }) => `${machine} got a second VM at ${timeOfDay(born)}`),
    ...deleted
      .filter(({ machine, died }) => died < account.keptUntil(machine))
      .map(({ machine, died }) => `the VM of ${machine} was still needed when it was deleted at ${timeOfDay(died)}`),
    made.length !== account.made && `${made.length} VMs were made instead of ${account.made}`,
    deleted.length !== account.deleted && `${deleted.length} VMs were deleted instead of ${account.deleted}`,
    moments.map((at) => breachAt(at, vms, account, joinMs)).find(Boolean),
  ].filter(Boolean);
}

function breachAt(at, vms, { limits }: Account, joinMs) {
  const { fewest, most } = limits.findLast(({ from }) => from <= at) ?? limits[0];
  const live = vms.filter(({ born, died }) => born <= at && at < died);
  const joined = live.filter(({ born }) => born + joinMs <= at);
  if (live.length > most) return `${live.length} VMs lived at ${timeOfDay(at)}, and only ${most} might`;
  if (joined.length < fewest) return `${joined.length} VMs served at ${timeOfDay(at)}, and ${fewest} had to`;
}
