/** The driver contract as JSON over HTTP. Both ends and the OpenAPI description are built on these schemas. */
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { vmStates } from '../driver.ts';
import { errorCodes, longestHandle } from '../errors.ts';

export const protocolVersion = 'v1';

const name = z.string().min(1);
const milliseconds = z.int().min(0);
const metadata = z.looseObject({ name, namespace: name });
const lastKnownState = z.string().optional().describe("Stored in the Machine's status, and sent with later calls.");

const machineClass = z
  .looseObject({ metadata, providerSpec: z.looseObject({}) })
  .describe('The whole MachineClass object.');

const machine = z
  .looseObject({
    metadata,
    spec: z.looseObject({ providerID: z.string().optional() }).optional(),
    status: z.looseObject({ lastKnownState: z.string().optional() }).optional(),
  })
  .describe('The whole Machine object. For an orphaned VM, only a name, a namespace and spec.providerID.');

const secret = z.record(z.string(), z.base64()).describe("The data of the class's Secrets, merged. Values are base64.");

const classRequest = z.object({ machineClass, secret });
const machineRequest = classRequest.extend({ machine });

const handle = name.max(longestHandle);
const longRequest = machineRequest.extend({
  handle: handle
    .optional()
    .describe('From the last "in progress" answer to this operation. It may be lost or out of date.'),
});

const vm = z.object({
  providerID: name.describe("The cloud's name for the VM."),
  nodeName: z.string().describe('The name under which its Node registers.'),
  addresses: z.array(z.object({ type: z.string(), address: z.string() })).optional(),
  lastKnownState,
});

const listedVm = z.object({
  providerID: name,
  machineName: z.string(),
  namespace: name.optional().describe('The namespace that create tagged it with. Absent on a VM with no such tag.'),
});

/** Those that several operations use, by their names in the OpenAPI description. */
export const sharedSchemas = {
  MachineClass: machineClass,
  Machine: machine,
  SecretData: secret,
  ClassRequest: classRequest,
  MachineRequest: machineRequest,
  LongRequest: longRequest,
  Vm: vm,
};

export const operations = {
  traits: {
    summary: 'Say what the controller may assume of this class.',
    request: classRequest,
    response: z.object({
      idempotentCreate: z.boolean().describe('Whether create calls with one token give one VM.'),
      callDeadlineMs: milliseconds.min(1).describe('No call takes effect later than this after it began.'),
      readLagMs: milliseconds.describe('How long a new VM may stay hidden from status and list.'),
    }),
  },
  create: {
    summary: "Make the machine's VM, tagged with its namespace, or return the one that it has.",
    mayTakeLong: true,
    request: longRequest.extend({ token: name.describe('The same for every call of one attempt.') }),
    response: vm,
  },
  initialize: {
    summary: 'Optional: finish setting up a new VM.',
    mayTakeLong: true,
    request: longRequest,
    response: vm,
  },
  status: {
    summary: "Optional: find the machine's VM. NotFound says there is none, OutOfRange that there are several.",
    request: machineRequest,
    response: vm.extend({
      state: z.enum(vmStates).optional().describe('Defaults to running. Only the VM of spec.providerID can be gone.'),
      machineName: z.string().optional().describe("The machine that the VM's tags name."),
      uninitialized: z.boolean().optional().describe('The VM still needs initialize.'),
    }),
  },
  delete: {
    summary: "Delete the VM of spec.providerID, or without one all of the machine's, and whatever create left behind.",
    mayTakeLong: true,
    request: longRequest,
    response: z.object({ lastKnownState }),
  },
  list: {
    summary: "Optional: list every VM of the class's cluster. Fail rather than leave one out.",
    request: classRequest,
    response: z.object({ vms: z.array(listedVm) }),
  },
  'volume-ids': {
    summary: "Optional: give the cloud's ids for those of the volumes that are its own.",
    request: classRequest.extend({ volumes: z.array(z.looseObject({})).describe('PersistentVolume specs.') }),
    response: z.object({ volumeIds: z.array(name) }),
  },
} as const;

export type Operation = keyof typeof operations;
export type Answer<O extends Operation> = z.infer<(typeof operations)[O]['response']>;

export const operationNames = Object.keys(operations) as Operation[];

export function pathOf(operation: Operation): string {
  return `/${protocolVersion}/${operation}`;
}

export const failure = z
  .object({
    code: z.enum(errorCodes).exclude(['OK']),
    message: z.string().describe('Shown on the Machine, so it must hold no secret.'),
    lastKnownState,
    inDoubt: z
      .boolean()
      .optional()
      .describe(
        'The call may have taken effect. Defaults to true for Canceled, Unknown, DeadlineExceeded, Aborted and Unavailable.',
      ),
  })
  .describe('The call failed. The code decides what happens next, not the HTTP status.');

export const progressStatus = 202;

export const progress = z
  .object({
    message: z.string(),
    handle: handle.describe('Stored on the Machine, so it must hold no secret.'),
    retryAfterMs: milliseconds,
  })
  .describe('In progress: the same call is made again after retryAfterMs, with the handle.');

export const deferralStatus = 429;

export const deferral = z
  .object({ message: z.string(), retryAfterMs: milliseconds })
  .describe('A rate limit held the call back, and it had no effect.');

/** Names each offending field, and quotes no value. */
export function explain(error: z.ZodError): string {
  return error.issues
    .slice(0, 5)
    .map(({ path, message }) => `${toDotPath(path) || 'body'}: ${message}`)
    .join('; ');
}
