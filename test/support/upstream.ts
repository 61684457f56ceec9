import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { repository } from './processes.ts';

const directory = join(repository, '../shared/data/upstream-crds');

/** A directory with upstream's own CRDs, which this repository does not carry. */
export const upstreamCrds = existsSync(directory) ? directory : undefined;
export const withoutUpstreamCrds = upstreamCrds ? false : `upstream's CRDs are not in ${directory}`;
