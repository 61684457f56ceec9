import type { ReasonTable } from './entry.ts';

export const clusterReasons = {} satisfies ReasonTable;
