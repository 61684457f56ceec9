/** The parts of the troubleshooting page and of the alert rules that are made from the table of reasons. */
import type { ReasonEntry } from '../kube/reasons/entry.ts';
import { reasons } from '../kube/reasons/table.ts';

const entries = Object.entries<ReasonEntry>(reasons);

/** Routine reasons are never shown as trouble. They only name timers, so one line lists them. */
function tableOf(symptom: string): string {
  if (symptom === 'routine') {
    const names = entries.filter(([, { severity }]) => severity === 'routine').map(([name]) => `\`${name}\``);
    return `${names.sort().join(', ')}.`;
  }
  const rows = entries
    .filter(([, entry]) => entry.symptom === symptom && entry.severity !== 'routine')
    .sort(([, a], [, b]) => Number(b.severity === 'stuck') - Number(a.severity === 'stuck'))
    .map(([name, { cause, remedy }]) => `| \`${name}\` | ${cause} | ${remedy} |`);
  return ['| Reason | Cause | Do |', '| --- | --- | --- |', ...rows].join('\n');
}

function patternOf(alert: string): string {
  const names = entries.filter(([, entry]) => entry.alert === alert).map(([name]) => name);
  return names.sort().join('|');
}

/** By path: what makes the file agree with the table. */
export const reasonFiles: Readonly<Record<string, (text: string) => string>> = {
  'docs/troubleshooting.md': (text) =>
    text.replace(
      /(<!-- reasons: ([a-z-]+) -->\n)[\s\S]*?(<!-- end -->)/g,
      (_, start, symptom, end) => `${start}\n${tableOf(symptom)}\n\n${end}`,
    ),
  'deploy/monitoring/alerts.yaml': (text) =>
    text.replace(/(- alert: (\w+)\n.*reason=~")[^"]*/g, (_, start, alert) => start + patternOf(alert)),
};
