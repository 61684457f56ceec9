import type { Explanation } from '../../inspect/fleet/explanation.ts';
import type { Line } from '../../inspect/fleet/lines.ts';
import type { Notice } from '../../inspect/fleet/notices.ts';
import type { Item, MachineItem } from '../../inspect/fleet/tree.ts';
import { figure, relative } from '../../inspect/fleet/wording.ts';
import { banners, columns, symbol, type Terminal, tinted, wrapped } from './terminal.ts';

export interface Why extends Explanation {
  readonly notices: readonly Notice[];
}

const margin = '  ';
const recentItems = 15;

export function whyText(why: Why, terminal: Terminal): string[] {
  const { bold, dim } = terminal.colors;
  const { kind, namespace, name, health, state, answers, facts, members, olderClass, history } = why;
  const mark = why.exists ? symbol(health, terminal) : dim('–');
  const heading = `${kind} ${namespace}/${bold(name)}  ${why.exists ? tinted(health, state, terminal) : state}`;

  const labelWidth = Math.max(...[...answers, ...facts].map(({ label }) => label.length));
  const labelled = (lines: readonly Line[], style: (text: string) => string): string[] =>
    columns(
      lines.map(({ label, text }) => [style(label.padEnd(labelWidth)), text]),
      terminal,
      margin,
    );
  const titled = (title: string, lines: readonly string[]): string[] =>
    lines.length > 0 ? [bold(title), ...lines] : [];
  const listed = ({ shown, more }: Why['members']): string[] => [
    ...shown.flatMap((member) => memberLines(member, terminal)),
    ...(more > 0 ? [dim(`${margin}… and ${figure(more)} more`)] : []),
  ];

  const sections = [
    wrapped(heading, `${mark} `, margin, terminal),
    labelled(answers, bold),
    labelled(facts, dim),
    titled('Waits on', listed(members)),
    titled('Made from an older version of their class', listed(olderClass)),
    titled(
      history.length > recentItems ? `History (the last ${recentItems}; -o json has all)` : 'History',
      columns(
        history
          .slice(-recentItems)
          .map(({ at, text }) => [dim(relative(Math.min(at, terminal.now), terminal.now)), text]),
        terminal,
        margin,
      ),
    ),
  ].filter((lines) => lines.length > 0);
  return [...banners(why.notices, terminal), ...sections.flatMap((lines, at) => (at > 0 ? ['', ...lines] : lines))];
}

function memberLines(member: Item | MachineItem, terminal: Terminal): string[] {
  const state = 'phase' in member ? member.phase : member.key.split('/')[0];
  const indent = `${margin}  `;
  return [
    `${margin}${symbol(member.health, terminal)} ${member.name}  ${tinted(member.health, state ?? '', terminal)}`,
    ...member.concerns.flatMap(({ message }) => wrapped(message, indent, indent, terminal)),
  ];
}
