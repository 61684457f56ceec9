import { DriverError, hasCode } from '../errors.ts';
import { redact } from '../shared/redact.ts';
import { type Check, checks } from './checks.ts';
import { Skipped, Trial, type TrialOptions } from './trial.ts';

export interface Finding {
  readonly name: string;
  readonly verdict: 'passed' | 'failed' | 'skipped';
  readonly detail?: string;
}

function explain(error: unknown): string {
  return error instanceof DriverError ? `${error.code}: ${error.message}` : (error as Error).message;
}

const cleanUp: Check = {
  name: 'every VM of this check is deleted',
  async run(trial): Promise<void> {
    const left: string[] = [];
    for (const [name, vms] of trial.made) {
      // Last by name, for whatever a failed create left.
      for (const vm of [...vms, undefined]) {
        await trial.delete(trial.machine(name, vm)).catch((error: unknown) => {
          left.push(`${vm?.providerID ?? `any VM named ${name}`} (${explain(error)})`);
        });
      }
    }
    if (left.length > 0) throw new Error(`delete these by hand: ${left.join('; ')}`);
  },
};

async function judge({ name, optional, run }: Check, trial: Trial): Promise<Finding> {
  try {
    await run(trial);
    return { name, verdict: 'passed' };
  } catch (error) {
    if (optional && hasCode(error, 'Unimplemented')) return { name, verdict: 'skipped', detail: 'not offered' };
    return { name, verdict: error instanceof Skipped ? 'skipped' : 'failed', detail: explain(error) };
  }
}

/** Makes real VMs, and deletes them whatever happens. `stop` skips the checks that have not begun. */
export async function checkContract(
  options: TrialOptions,
  report: (finding: Finding) => void,
  stop?: AbortSignal,
): Promise<void> {
  const trial = new Trial(options);
  const known = [options.machineClass, trial.nameOf('first second third')];
  const reportSafely = (finding: Finding): void =>
    report(finding.detail ? { ...finding, detail: redact(finding.detail, options.secret, known) } : finding);
  for (const check of checks) {
    if (!stop?.aborted) reportSafely(await judge(check, trial));
  }
  reportSafely(await judge(cleanUp, trial));
}
