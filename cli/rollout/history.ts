import { stringify } from 'yaml';
import { figure, span } from '../../inspect/fleet/wording.ts';
import type { MachineTemplate } from '../../kube/kinds/machine.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, createdAt } from '../../kube/rules/metadata.ts';
import { sameRevision } from '../../kube/rules/template.ts';
import { columns, print, type Terminal } from '../inspect/terminal.ts';
import type { Format, KubectlValues } from '../kubectl-flags.ts';
import { differences } from '../plan/plan.ts';
import { findRevision, type Revision, revisionsOf, withDeployment } from './deployment.ts';

interface HistoryValues extends KubectlValues {
  readonly revision?: number;
  readonly output: Format;
}

interface Entry {
  readonly revision: number;
  readonly isCurrent: boolean;
  readonly set: string;
  readonly createdAt: number;
  readonly machines: number;
  readonly className: string | undefined;
  readonly changeCause: string | undefined;
  /** From the revision before it. */
  readonly changes: readonly string[];
}

export function showHistory(words: readonly string[], values: HistoryValues): Promise<void> {
  return withDeployment(words, values, async (deployment, api) => {
    const revisions = await revisionsOf(api, deployment);
    if (values.revision) {
      const { revision, template } = findRevision(revisions, values.revision);
      return print({ revision, template }, values.output, (data) => [stringify(data).trimEnd()]);
    }
    const entries = revisions.map((each, index) => entryOf(each, revisions[index - 1], deployment.spec?.template));
    print({ revisions: entries }, values.output, historyText);
  });
}

function entryOf(
  { revision, set, template }: Revision,
  before: Revision | undefined,
  current?: MachineTemplate,
): Entry {
  return {
    revision,
    isCurrent: sameRevision(template, current),
    set: set.metadata.name,
    createdAt: createdAt(set),
    machines: set.status?.replicas ?? 0,
    className: template.spec?.class?.name,
    changeCause: annotationOf(set, Annotation.changeCause),
    changes: before ? differences(before.template, template, '') : [],
  };
}

function historyText({ revisions }: { revisions: readonly Entry[] }, terminal: Terminal): string[] {
  if (revisions.length === 0) return ['It has no revision yet.'];
  const heads = ['REVISION', 'SET', 'AGE', 'MACHINES', 'CLASS', 'CHANGES'];
  const rows = revisions.flatMap(
    ({ revision, isCurrent, set, createdAt, machines, className = '', changeCause, changes }) => {
      const [first = '-', ...others] = [...(changeCause ? [changeCause] : []), ...changes];
      const number = `${revision}${isCurrent ? ' (current)' : ''}`;
      return [
        [number, set, span(terminal.now - createdAt), figure(machines), className, first],
        ...others.map((change) => [...heads.slice(1).fill(''), change]),
      ];
    },
  );
  return columns([heads.map(terminal.colors.dim), ...rows], terminal);
}
