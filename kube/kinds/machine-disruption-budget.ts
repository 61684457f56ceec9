import * as z from 'zod';
import { duration, int32, int64, intOrString, labelSelector, text, time } from './fields.ts';
import { condition } from './machine.ts';
import type { NamespacedObject } from './meta.ts';

const window = z.object({
  schedule: text.describe('When the window opens, as five cron fields.'),
  duration: duration.describe('How long it stays open, such as 6h.'),
  timeZone: text.describe('An IANA zone such as Europe/Berlin; UTC if absent.').optional(),
});

const budgetSpec = z.object({
  selector: labelSelector.describe("Selects MachineDeployments by their template's labels; {} is all of them."),
  maxDisrupted: intOrString.describe('A count, or a percentage of their replicas; 0 stops planned disruption.'),
  windows: z.array(window).describe('When planned disruption may start; none means always.').optional(),
});

const grant = z.object({
  deployment: text,
  machine: text.describe('Absent when a Recreate deployment takes all its machines at once.').optional(),
  grantedAt: time,
});

const waiter = z.object({ deployment: text, since: time });

const budgetStatus = z
  .object({
    observedGeneration: int64,
    disruptionsAllowed: int32.describe('How many more machines may be taken out of service now.'),
    disrupted: int32.describe('Machines that are granted, draining or missing.'),
    turn: text.describe('The MachineDeployment that may disrupt machines.'),
    turnSince: time,
    waiting: z.array(waiter).describe('The MachineDeployments that wait for the turn, longest first.'),
    grants: z.array(grant).describe('Disruptions that have been allowed and have not ended.'),
    nextWindow: time.describe('When the next window opens, while none is open.'),
    conditions: z.array(condition).describe('DisruptionAllowed, with the cause if it is False.'),
  })
  .partial();

export const machineDisruptionBudgetSchema = z
  .object({ spec: budgetSpec, status: budgetStatus.optional() })
  .describe('Limits how many machines rollouts and the maximum age may take out of service, and when.');

export type MachineDisruptionBudget = NamespacedObject & z.infer<typeof machineDisruptionBudgetSchema>;
export type DisruptionBudgetStatus = z.infer<typeof budgetStatus>;
export type DisruptionWindow = z.infer<typeof window>;
export type Grant = z.infer<typeof grant>;
