/** An object's history, as it is shown. */
import type { HistoryItem } from '../../queue/ports.ts';
import { groupBy } from './tree.ts';

/** Items stored by version 0.1.0 have no type, and are known by how they begin. */
export function saysWhyDeleted({ type, text }: HistoryItem): boolean {
  return type === 'deletion' || /^(NodeDeleted: )?Deleted /.test(text);
}

/** The history ends with the steps of the deletion; what set it off comes before them. */
export function causeOfDeletion(history: readonly HistoryItem[]): string {
  const unknown = 'Millwright has no record of deleting it. Most likely a user or another controller did.';
  return history.findLast(saysWhyDeleted)?.text ?? unknown;
}

export function condensed(history: readonly HistoryItem[]): HistoryItem[] {
  return withoutRepeats(withoutEchoes(history));
}

/** A pass that records an Event often goes on to wait with the same words. */
function withoutEchoes(history: readonly HistoryItem[]): HistoryItem[] {
  return history.filter(({ text }, index) => {
    const recorded = /^[A-Z]\w+: (.+)/.exec(text)?.[1];
    return recorded === undefined || !history[index + 1]?.text.startsWith(recorded);
  });
}

/** A rollout takes turns between two waits for each machine. A line is given once, where it last occurred. */
function withoutRepeats(history: readonly HistoryItem[]): HistoryItem[] {
  const alike = groupBy(history, ({ text }) => text);
  return history.flatMap((item) => {
    const repeats = alike.get(item.text) ?? [];
    if (repeats.at(-1) !== item) return [];
    return repeats.length > 1 ? { ...item, text: `${item.text} (${repeats.length} times)` } : item;
  });
}
