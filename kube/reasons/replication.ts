import type { ReasonTable } from './entry.ts';

export const replicationReasons = {} satisfies ReasonTable;
