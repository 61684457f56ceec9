import { randomBytes } from 'node:crypto';
import colors from 'picocolors';
import { printable } from '../../inspect/fleet/wording.ts';
import { checkClass } from '../../providers/class-check.ts';
import { checkContract, type Finding } from '../../providers/contract/run.ts';
import { createDrivers, type ProviderOptions } from '../../providers/registry.ts';
import { realTime } from '../../providers/shared/time.ts';
import type { Meter } from '../../queue/ports.ts';
import { confirm } from '../confirm.ts';
import { readClass, readSecrets } from './class-files.ts';

export interface CheckOptions {
  readonly class?: string | undefined;
  readonly yes?: boolean | undefined;
}

const unmetered: Meter = { count() {}, observe() {}, set() {} };
const paint = { passed: colors.green, failed: colors.red, skipped: colors.yellow };

/** Says whether the provider kept the contract. */
export async function checkProvider(
  paths: readonly string[],
  options: CheckOptions,
  access: ProviderOptions,
): Promise<boolean> {
  const machineClass = readClass(paths, options.class);
  const secret = readSecrets(paths, machineClass);
  const { provider = '', metadata } = machineClass;
  const driver = await createDrivers({ ...access, meter: unmetered })(provider);
  if (!driver) throw new Error(`there is no driver for the provider ${provider}; add one with --provider`);
  const { problems } = checkClass(
    machineClass,
    access.providers.map(({ name }) => name),
  );
  if (problems.length > 0) throw new Error(problems.map(({ field, message }) => `${field}: ${message}`).join('\n'));

  console.error(
    `This makes up to three real VMs of the class ${metadata.name} on ${provider}, which may cost money, and deletes them.`,
  );
  if (!options.yes && !(await confirm('Go ahead?'))) throw new Error('nothing was made; answer y, or pass --yes');

  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => {
      console.error('Stopping after this check, to delete the VMs. Repeat to quit at once and leave them.');
      stop.abort();
    });
  }
  const counts = { passed: 0, failed: 0, skipped: 0 };
  const report = ({ name, verdict, detail }: Finding): void => {
    counts[verdict]++;
    console.log(`${paint[verdict](verdict.padEnd(8))}${name}${detail ? `\n        ${printable(detail)}` : ''}`);
  };
  const runId = randomBytes(3).toString('hex');
  await checkContract({ driver, machineClass, secret, time: realTime, runId }, report, stop.signal);
  console.log(`\n${counts.passed} passed, ${counts.failed} failed, ${counts.skipped} skipped`);
  return counts.failed === 0 && !stop.signal.aborted;
}
