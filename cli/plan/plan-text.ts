import { stateText } from '../../inspect/fleet/wording.ts';
import { type Terminal, wrapped } from '../inspect/terminal.ts';
import type { ObjectReference, Plan, Remark, Step } from './plan.ts';

export function renderPlan({ examined, steps, waits, warnings, states, errors }: Plan, terminal: Terminal): string[] {
  const { bold, red, yellow } = terminal.colors;
  const count = (action: Step['action']): number => steps.filter((step) => step.action === action).length;
  const stateRemarks = states.map((state) => ({ kind: 'Namespace', name: state.namespace, message: stateText(state) }));
  const sections = [
    steps.flatMap((step) => stepLines(step, terminal)),
    remarkLines('Then waiting:', waits, terminal),
    remarkLines('Workers act only in a namespace that is active:', stateRemarks, terminal),
    remarkLines(yellow('Put right before taking over:'), warnings, terminal),
    remarkLines(red('The plan is incomplete:'), errors, terminal),
    [
      describeScope(examined),
      bold(`Plan: ${count('create')} to create, ${count('delete')} to delete, ${count('change')} to change.`),
    ],
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}

function describeScope(examined: Plan['examined']): string {
  const counts = Object.entries(examined);
  if (counts.every(([, count]) => count === 0)) {
    return 'Found no machines, sets, deployments or classes. Is this the right namespace and control cluster?';
  }
  const looked = counts.map(([kind, count]) => `${kind} ${count}`).join(', ');
  return `Examined: ${looked}. No cloud was asked, so VMs without a Machine are not shown.`;
}

function titleOf({ kind, namespace, name }: ObjectReference): string {
  return `${kind} ${[namespace, name].filter((part) => part && part !== '-').join('/')}`;
}

function stepLines(step: Step, terminal: Terminal): string[] {
  const { green, red, yellow } = terminal.colors;
  const sign = { create: green('+ create'), delete: red('- delete'), change: yellow('~ change') }[step.action];
  return [`${sign} ${titleOf(step)}`, ...step.details.flatMap((text) => wrapped(text, '    ', '      ', terminal))];
}

function remarkLines(heading: string, remarks: readonly Remark[], terminal: Terminal): string[] {
  const lines = remarks.flatMap((remark) => wrapped(`${titleOf(remark)}: ${remark.message}`, '  ', '    ', terminal));
  return lines.length > 0 ? [terminal.colors.bold(heading), ...lines] : [];
}
