/** What a MachineDisruptionBudget's spec says. */
import { parseDuration } from '../kinds/duration.ts';
import { resolveIntOrString } from '../kinds/int-or-string.ts';
import type { MachineDeployment } from '../kinds/machine-deployment.ts';
import type { DisruptionWindow, MachineDisruptionBudget } from '../kinds/machine-disruption-budget.ts';
import { isTimeZone, scheduleFault } from './disruption-windows.ts';
import { selectorProblem, selects } from './selector.ts';
import { type Problem, quote } from './validation.ts';

const mostWindows = 50;

/** A budget whose selector is broken governs every deployment, since it may have been meant for any. */
export function governs({ spec }: MachineDisruptionBudget, deployment: MachineDeployment): boolean {
  if (!spec?.selector || selectorProblem(spec.selector)) return true;
  return selects(spec.selector, deployment.spec?.template?.metadata?.labels);
}

export function disruptionBudgetProblems({ spec }: MachineDisruptionBudget): Problem[] {
  const { selector, maxDisrupted, windows = [] } = spec ?? {};
  const faults: [field: string, message: string | undefined][] = [
    ['spec.selector', selector ? selectorProblem(selector) : 'is required; {} selects every deployment'],
    ['spec.maxDisrupted', amountFault(maxDisrupted)],
  ];
  if (windows.length > mostWindows) faults.push(['spec.windows', `must have at most ${mostWindows} items`]);
  else faults.push(...windows.flatMap((window, index) => windowFaults(window, `spec.windows[${index}]`)));
  return faults.flatMap(([field, message]) => (message ? [{ field, message }] : []));
}

function amountFault(amount: number | string | undefined): string | undefined {
  if (amount === undefined) return 'is required';
  const count = resolveIntOrString(amount, 100, 'up');
  if (count === undefined) return `${quote(amount)} is not a whole number or a percentage such as "10%"`;
  if (count < 0) return 'must not be negative';
  return typeof amount === 'string' && count > 100 ? 'must not be more than 100%' : undefined;
}

function windowFaults(window: DisruptionWindow, path: string): [string, string | undefined][] {
  const { schedule = '', duration = '', timeZone } = window;
  const isLength = (parseDuration(duration) ?? 0) > 0;
  const isZone = !timeZone || isTimeZone(timeZone);
  return [
    [`${path}.schedule`, scheduleFault(schedule)],
    [`${path}.duration`, isLength ? undefined : `${quote(duration)} is not a positive duration such as 90m or 6h`],
    [`${path}.timeZone`, isZone ? undefined : `${quote(timeZone)} is not an IANA time zone such as Europe/Berlin`],
  ];
}
