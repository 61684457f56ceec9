/** Finds objects by name, Node or VM, including those that are gone and still have a history. */
import { parseKey } from '../../kube/rules/key.ts';
import type { Backend } from '../../queue/redis/backend.ts';
import { searchHistory } from '../../queue/redis/history-search.ts';
import { concernsOf, healthOf, shownPhase, worstFirst } from '../fleet/concern.ts';
import { causeOfDeletion } from '../fleet/history.ts';
import { isRowKind, keyOfRow, type Row } from '../fleet/rows.ts';
import type { Item } from '../fleet/tree.ts';
import { type Page, pageOf, type Query } from './paging.ts';
import type { Reading } from './reading.ts';

interface Match extends Item {
  readonly phase?: string | undefined;
  readonly isGone?: boolean;
}

export async function search(backend: Backend, reading: Reading, query: Query, size: number): Promise<Page<Match>> {
  const text = query.q?.trim().toLowerCase() ?? '';
  const existing = new Set(reading.rows.map(keyOfRow));
  const gone = (await searchHistory(backend.redis, text.split('/').at(-1) ?? '')).flatMap((key): Match[] => {
    const { kind = '', scope = '', name = '' } = parseKey(key) ?? {};
    const isWanted = isRowKind(kind) && scope === (query.namespace || scope) && key.toLowerCase().includes(text);
    // Nothing can be called gone from a namespace that cannot be listed.
    const isGone = !existing.has(key) && !reading.facts.get(scope)?.unlisted;
    return isWanted && isGone ? [{ key, name, health: 'good', concerns: [], isGone }] : [];
  });

  const page = pageOf([...present(reading, text), ...gone], size, query);
  const withCause = async (match: Match): Promise<Match> => {
    if (!match.isGone) return match;
    const history = await backend.history.read(match.key);
    if ((history[0]?.at ?? 0) >= reading.frame.takenAt)
      return { ...match, health: 'busy', phase: 'Not listed yet', isGone: false };
    return {
      ...match,
      phase: 'Gone',
      concerns: [{ reason: 'gone', message: causeOfDeletion(history), failing: false }],
    };
  };
  return { ...page, shown: await Promise.all(page.shown.map(withCause)) };
}

function present({ rows, passes }: Reading, text: string): Match[] {
  const namesOf = (row: Row): (string | undefined)[] =>
    row.kind === 'Machine' ? [keyOfRow(row), row.node, row.providerID] : [keyOfRow(row)];
  return rows
    .filter((row) => namesOf(row).some((name) => name?.toLowerCase().includes(text)))
    .map((row) => {
      const key = keyOfRow(row);
      const concerns = concernsOf(row, passes.get(key));
      const phase = row.kind === 'Machine' ? shownPhase(row) : undefined;
      return { key, name: row.name, health: healthOf(row, concerns), concerns, phase };
    })
    .sort(worstFirst);
}
