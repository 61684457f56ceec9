import type { ReasonTable } from './entry.ts';

export const machineReasons = {} satisfies ReasonTable;
