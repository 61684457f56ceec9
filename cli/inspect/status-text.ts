import { budgetText } from '../../inspect/fleet/budgets.ts';
import { type Concern, healthOfPhase } from '../../inspect/fleet/concern.ts';
import type { Notice } from '../../inspect/fleet/notices.ts';
import { olderClassText } from '../../inspect/fleet/older-class.ts';
import {
  type BudgetItem,
  type Cluster,
  type DeploymentItem,
  groupBy,
  type Item,
  type MachineItem,
  type Members,
  machinesOf,
  type Overview,
  type PhaseCounts,
  type SetItem,
  totalOf,
} from '../../inspect/fleet/tree.ts';
import { counted, excerpt, figure, relative, span, stateText } from '../../inspect/fleet/wording.ts';
import { banners, symbol, type Terminal, tinted, wrapped } from './terminal.ts';

export interface Status extends Overview {
  /** Undefined for all of them. */
  readonly namespace: string | undefined;
  readonly notices: readonly Notice[];
}

interface Branch {
  readonly line: string;
  readonly notes?: readonly string[];
  readonly children?: readonly Branch[];
}

/** Machines of one set with the same phase and reason are named up to this number, and then counted. */
const namedAlike = 5;
const progressCells = 12;

export function statusText(status: Status, terminal: Terminal, nameAll = false): string[] {
  const tree = new Tree(terminal, nameAll ? Number.POSITIVE_INFINITY : namedAlike);
  const blocks = status.clusters.map((cluster) =>
    draw(tree.cluster(cluster, status.clusters.length === 1), '', '', terminal),
  );
  if (status.clusters.length === 0) {
    const { namespace } = status;
    blocks.push([namespace ? `No machines in namespace ${namespace}. Look elsewhere with -n or -A.` : 'No machines.']);
  } else if (status.clusters.length > 1) {
    blocks.push([`${counted(status.clusters.length, 'cluster')}, ${tree.summary(status.phases)}`]);
  }
  return [...banners(status.notices, terminal), ...blocks.flatMap((lines, at) => (at > 0 ? ['', ...lines] : lines))];
}

function draw({ line, notes = [], children = [] }: Branch, head: string, rest: string, terminal: Terminal): string[] {
  const { dim } = terminal.colors;
  const beside = dim(rest + (children.length > 0 ? '│ ' : '  '));
  return [
    ...wrapped(line, head && dim(head), beside, terminal),
    ...notes.flatMap((note) => wrapped(note, beside, beside, terminal)),
    ...children.flatMap((child, at) =>
      at === children.length - 1
        ? draw(child, `${rest}└─ `, `${rest}   `, terminal)
        : draw(child, `${rest}├─ `, `${rest}│  `, terminal),
    ),
  ];
}

function joined(...parts: readonly (string | false | undefined)[]): string {
  return parts.filter(Boolean).join('  ');
}

class Tree {
  readonly #terminal: Terminal;
  readonly #colors: Terminal['colors'];
  readonly #limit: number;

  constructor(terminal: Terminal, limit: number) {
    this.#terminal = terminal;
    this.#colors = terminal.colors;
    this.#limit = limit;
  }

  summary(phases: PhaseCounts): string {
    const total = counted(totalOf(phases), 'machine');
    return totalOf(phases) > 0 ? `${total}: ${this.#tally(phases)}` : total;
  }

  /** Among many clusters, that one is active takes only a word. */
  cluster(cluster: Cluster, isAlone: boolean): Branch {
    const { namespace, consent, hibernated, phases, holds, deployments, sets, unowned, budgets, others } = cluster;
    const { bold, dim, red } = this.#colors;
    const isActive = consent?.state === 'active';
    const tint = isActive || hibernated ? dim : red;
    const loose = [...sets.flatMap(machinesOf), ...unowned.machines];
    return {
      line: joined(bold(namespace), this.summary(phases), isActive && !isAlone && dim('active')),
      notes: [
        ...(consent && (isAlone || !isActive) ? [tint(`State: ${stateText(consent, hibernated)}`)] : []),
        ...holds.map(({ message }) => red(`${bold('On hold:')} ${message}`)),
        ...this.#olderClassNotes(loose, namespace, []),
      ],
      children: [
        ...deployments.map((each) => this.#deployment(each, namespace)),
        ...sets.map((each) => this.#set(each)),
        ...this.#members(unowned),
        ...budgets.map((each) => this.#budget(each)),
        ...others.map((each) => this.#branch(each, each.key.endsWith('/-') ? each.name : `MachineClass ${each.name}`)),
      ],
    };
  }

  #tally(phases: PhaseCounts): string {
    return Object.entries(phases)
      .map(([phase, count]) => tinted(healthOfPhase(phase), `${figure(count)} ${phase}`, this.#terminal))
      .join(', ');
  }

  #note({ message, deadline }: Concern): string {
    const { dim } = this.#colors;
    return deadline ? `${message} ${dim(`(deadline ${relative(deadline, this.#terminal.now)})`)}` : message;
  }

  #branch({ health, concerns }: Item, line: string, children?: readonly Branch[]): Branch {
    return {
      line: `${symbol(health, this.#terminal)} ${line}`,
      notes: concerns.map((concern) => this.#note(concern)),
      children,
    };
  }

  #readiness({ ready, desired, marks }: DeploymentItem | SetItem): string {
    return joined(`${figure(ready)}/${figure(desired)} ready`, ...marks.map(this.#colors.yellow));
  }

  #progress({ updated, total }: { updated: number; total: number }): string {
    const { cyan, dim } = this.#colors;
    const done = Math.floor((progressCells * updated) / total);
    const bar = cyan('█'.repeat(done)) + dim('░'.repeat(progressCells - done));
    return `rolling out ${bar} ${figure(updated)}/${figure(total)}`;
  }

  #olderClassNotes(machines: readonly MachineItem[], namespace: string, deployments: DeploymentItem[]): string[] {
    const count = machines.filter(({ hasOlderClass }) => hasOlderClass).length;
    return count > 0 ? [this.#colors.yellow(olderClassText(count, namespace, deployments))] : [];
  }

  #deployment(deployment: DeploymentItem, namespace: string): Branch {
    const { name, rollout, sets } = deployment;
    const line = joined(this.#colors.bold(name), this.#readiness(deployment), rollout && this.#progress(rollout));
    const { notes = [], ...branch } = this.#branch(
      deployment,
      line,
      sets.map((set) => this.#set(set)),
    );
    return { ...branch, notes: [...notes, ...this.#olderClassNotes(machinesOf(deployment), namespace, [deployment])] };
  }

  /** Its line already says what it waits for. */
  #budget(budget: BudgetItem): Branch {
    const concerns = budget.concerns.filter(({ failing }) => failing);
    return this.#branch({ ...budget, concerns }, joined(`MachineDisruptionBudget ${budget.name}`, budgetText(budget)));
  }

  #set(set: SetItem): Branch {
    const { name, revision, className } = set;
    const details = [revision && `revision ${revision}`, className && `class ${className}`].filter(Boolean).join(', ');
    const line = joined(name, this.#readiness(set), details && this.#colors.dim(details));
    return this.#branch(set, line, this.#members(set));
  }

  #members({ machines, folded }: Members): Branch[] {
    const alike = groupBy(machines, ({ phase, concerns, preservedUntil, hasOlderClass }) =>
      [phase, concerns[0]?.reason, preservedUntil === undefined, hasOlderClass].join(),
    );
    const named = [...alike.values()].flatMap((group) => {
      const { shown, more } = excerpt(group, this.#limit);
      const rest = { line: this.#colors.dim(`… and ${figure(more)} more like these (--all names them)`) };
      return [...shown.map((machine) => this.#machine(machine)), ...(more > 0 ? [rest] : [])];
    });
    const healthy = { line: `${symbol('good', this.#terminal)} ${this.#tally(folded)}` };
    return totalOf(folded) > 0 ? [...named, healthy] : named;
  }

  #machine(machine: MachineItem): Branch {
    const { name, phase, since, preservedUntil } = machine;
    const { now } = this.#terminal;
    const state = `${tinted(healthOfPhase(phase), phase, this.#terminal)} ${this.#colors.dim(`for ${span(now - since)}`)}`;
    const left = preservedUntil === undefined ? undefined : preservedUntil - now;
    const preserved = left !== undefined && (left > 0 ? `preserved, ${span(left)} left` : 'preservation expired');
    const older = machine.hasOlderClass && this.#colors.yellow('older class');
    return this.#branch(machine, joined(name, state, preserved && this.#colors.magenta(preserved), older));
  }
}
