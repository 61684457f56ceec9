/** What happens to an object next, and what an operator can do about it. */
import { describeReason, type Reason } from '../../kube/reasons/table.ts';
import type { Consent } from '../../kube/rules/consent.ts';
import { type Concern, type LastPass, shownPhase } from './concern.ts';
import { type PoolState, pausesOver } from './facts.ts';
import { keyOfRow, type Row } from './rows.ts';
import { counted, relative } from './wording.ts';

interface Circumstances {
  readonly pass: LastPass | undefined;
  readonly pool: PoolState | undefined;
  readonly consent: Consent | undefined;
  readonly now: number;
}

export function nextStep(row: Row, { pass, pool, consent, now }: Circumstances): string | undefined {
  const isPaused = consent?.state === 'paused' || (pool && pausesOver(pool, row.namespace).length > 0);
  if (isPaused) return 'Nothing, until the pause is lifted.';
  if (consent && consent.state !== 'active') return 'Nothing, until the namespace is active.';
  if (!pool) return undefined;
  const noWorker = pool.workers.length === 0 ? ' No worker is alive at the moment.' : '';
  if (!pass) return `Its first pass, at the next poll at the latest.${noWorker}`;
  if (row.kind === 'Machine' && shownPhase(row) === 'Failed' && pass.state === 'settled') {
    const fate = row.owner ? 'Its set replaces it' : 'It stays as it is until somebody deletes it';
    return `${fate}${row.preservedUntil === undefined ? '' : ', unless it recovers while it is preserved'}.${noWorker}`;
  }
  const when = pass.dueAt > now ? relative(pass.dueAt, now) : 'now';
  if (pass.state === 'failed') return `Another attempt ${when}, after ${counted(pass.failures, 'failure')}.${noWorker}`;
  const sooner = pass.dueAt > now ? ', or as soon as something changes' : '';
  return `${pass.state === 'settled' ? 'A routine pass' : 'Another pass'} ${when}${sooner}.${noWorker}`;
}

/** Kubernetes' names are safe in a command. */
const commands: Partial<Record<Reason, (row: Row) => string | false>> = {
  'missing-class': ({ namespace }) => `See which classes exist: kubectl get machineclasses -n ${namespace}`,
  'drain-blocked': ({ namespace, name, deletingSince }) =>
    deletingSince !== undefined &&
    `To delete it regardless: kubectl label machine ${name} -n ${namespace} force-deletion=True`,
  'deletion-hook': ({ namespace, name }) => `kubectl annotate machine ${name} -n ${namespace} HOOK- removes one.`,
  'meltdown-gate': ({ namespace }) => `To see them all: millwright status -n ${namespace}`,
  retry: (row) => `To skip the wait: millwright queue wake ${keyOfRow(row)}`,
};

/** The reason's remedy, where somebody has to act, and a command for this very object. */
export function adviceFor({ reason, failing }: Concern, row: Row): string | undefined {
  const entry = describeReason(reason);
  const command = entry && commands[reason as Reason]?.(row);
  if (!entry || !(failing || command)) return undefined;
  const own = row.kind === 'MachineDeployment' ? `${row.name} -n ${row.namespace}` : 'NAME';
  const remedy = entry.remedy
    .replace(/(?<=rollout \w+ )NAME/, own)
    .replace(/\[(.+?)\]\(.+?\)/g, '$1')
    .replaceAll('`', '');
  const start = entry.remedy.startsWith('`') ? remedy : remedy.replace(/^./, (letter) => letter.toUpperCase());
  return `${start}.${command ? ` ${command}` : ''}`;
}
