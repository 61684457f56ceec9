import type { ReasonTable } from './entry.ts';

/** Read from an object's own status, where no pass is on record or waits for it. */
export const statusReasons = {
  failed: {
    severity: 'stuck',
    symptom: 'not-coming-up',
    cause: 'the last operation on the machine failed',
    remedy: 'mend what the message names',
    alert: 'none',
  },
  'replica-failure': {
    severity: 'stuck',
    symptom: 'rollout',
    cause: 'a set cannot create or delete Machines',
    remedy: 'mend the role, quota, limit or webhook that the message names',
    alert: 'MillwrightNeedsAttention',
  },
  'not-progressing': {
    severity: 'stuck',
    symptom: 'rollout',
    cause: 'the rollout has passed its `progressDeadlineSeconds`, or its set cannot be made',
    remedy: 'ask `why` about its new machines, or go back with `millwright rollout undo`',
    alert: 'MillwrightNeedsAttention',
  },
} satisfies ReasonTable;
