/** Upstream's flags that mean nothing here. They are checked as upstream checks them, so a command line carries over. */
import type { Command, Option } from 'commander';
import { parseDuration } from '../../kube/kinds/duration.ts';
import { durationFlag, expect, flag, switchFlag } from './values.ts';

export interface RetiredValues {
  readonly profiling: boolean;
  readonly contentionProfiling: boolean;
}

export function retiredFlags(): Option[] {
  const anyDuration = (name: string): Option =>
    flag(`${name} <duration>`, '').argParser((text) => {
      expect(parseDuration(text) !== undefined, 'Give a duration such as 90s or 1h30m.');
      return text;
    });
  return [
    switchFlag('--leader-elect', '', true),
    anyDuration('--leader-elect-lease-duration'),
    anyDuration('--leader-elect-renew-deadline'),
    anyDuration('--leader-elect-retry-period'),
    flag('--leader-elect-resource-lock <kind>', ''),
    switchFlag('--profiling', ''),
    switchFlag('--contention-profiling', ''),
    flag('--kube-api-content-type <type>', '').argParser((text) => {
      expect(/^([-\w.+]+\/[-\w.+]+\s*(;.*)?)?$/.test(text), 'Give a media type.');
      return text;
    }),
    durationFlag('--controller-start-interval', '', 0),
    flag('--cloud-provider <name>', ''),
    flag('--vmodule <patterns>', ''),
    anyDuration('--log-flush-frequency'),
  ].map((option) => option.hideHelp());
}

/** The retired flags that were given, for a notice in the log. */
export function readRetired(command: Command): string[] {
  const { profiling, contentionProfiling } = command.opts<RetiredValues>();
  if (contentionProfiling && !profiling) throw new Error('--contention-profiling needs --profiling');
  return retiredFlags()
    .filter((option) => ['cli', 'env'].includes(command.getOptionValueSource(option.attributeName()) ?? ''))
    .map((option) => `--${option.name()}`);
}
