import { hour } from '../../kube/kinds/duration.ts';
import { type ApiHealth, apiHealthNote, parseApiHealth } from '../../kube/rules/api-health.ts';
import type { Pass } from './pass.ts';

type Needs = Pick<Pass, 'notes' | 'clock' | 'key'>;

/** Every probe renews the note, so this only clears up after namespaces that are no longer served. */
const keptFor = 7 * 24 * hour;

/** When nothing is known, as after Redis was emptied, the cluster counts as reachable from now on. */
export async function readApiHealth({ notes, clock, key }: Needs): Promise<ApiHealth> {
  const known = parseApiHealth(await notes.get(apiHealthNote(key.scope)));
  if (known) return known;
  const fresh = { reachableSince: clock.now(), frozen: false };
  await notes.claim(apiHealthNote(key.scope), JSON.stringify(fresh), keptFor);
  return fresh;
}

export function writeApiHealth({ notes, key }: Needs, health: ApiHealth): Promise<void> {
  return notes.set(apiHealthNote(key.scope), JSON.stringify(health), keptFor);
}

export function forgetApiHealth({ notes, key }: Needs): Promise<void> {
  return notes.remove(apiHealthNote(key.scope));
}
