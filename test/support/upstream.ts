/** Upstream's CRDs, manifests and dumps, which this repository does not carry. Tests that need them skip without. */
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { repository } from './processes.ts';

export const upstreamData = resolve(repository, process.env.UPSTREAM_DATA ?? '../shared/data');
export const withoutUpstreamData = existsSync(upstreamData)
  ? false
  : "set UPSTREAM_DATA to a folder of upstream's files";
export const upstreamCrds = withoutUpstreamData ? undefined : resolve(upstreamData, 'upstream-crds');
