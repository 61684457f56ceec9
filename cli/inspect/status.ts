import { overviewOf } from '../../inspect/fleet/overview.ts';
import { type InspectValues, withSources } from './sources.ts';
import { type Status, statusText } from './status-text.ts';
import { print, type Renderer } from './terminal.ts';
import { watch } from './watch.ts';

interface StatusValues extends InspectValues {
  readonly watch?: boolean;
  readonly all?: boolean;
  readonly exitCode?: boolean;
}

export function showStatus(values: StatusValues): Promise<void> {
  return withSources(values, async (sources) => {
    const { namespace } = sources;
    const read = async (): Promise<Status> => {
      const rows = await sources.rows();
      const { passes, facts, notices } = await sources.surroundings(rows, namespace);
      return { namespace, notices, ...overviewOf(rows, passes, { facts, unfold: values.all }) };
    };
    const render: Renderer<Status> = (status, terminal) => statusText(status, terminal, values.all);
    if (values.watch) return watch(read, values.output, render);

    const status = await read();
    print(status, values.output, render);
    const isWell = status.notices.length === 0 && status.clusters.every(({ health }) => health === 'good');
    if (values.exitCode && !isWell) process.exitCode = 2;
  });
}
