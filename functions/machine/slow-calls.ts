/** A cloud may answer that a call is in progress. Its handle is kept on the Machine, and goes with the next such call. */
import * as z from 'zod';
import { minute, second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { parseAnnotation } from '../../kube/rules/json-annotation.ts';
import { setAnnotation } from '../../kube/rules/metadata.ts';
import { DriverError, InProgress } from '../../providers/errors.ts';
import type { Waiting } from '../../queue/ports.ts';
import { waiting } from '../runtime/outcome.ts';
import type { MachineScope } from './scope.ts';

/** A copy of the Machine has another UID, and must not take the call for its own. */
const schema = z.object({ call: z.enum(['create', 'initialize', 'delete']), handle: z.string(), uid: z.string() });

export type SlowCall = z.infer<typeof schema>['call'];

const doing = { create: 'creating', initialize: 'setting up', delete: 'deleting' } satisfies Record<SlowCall, string>;

export function handleOf(machine: Machine, call: SlowCall): string | undefined {
  const stored = parseAnnotation(machine, OwnAnnotation.vmOperation, schema);
  return stored?.call === call && stored.uid === machine.metadata.uid ? stored.handle : undefined;
}

/** For use in an edit, once the call has ended. */
export function dropHandle(draft: Machine, call: SlowCall): void {
  if (handleOf(draft, call) !== undefined) setAnnotation(draft, OwnAnnotation.vmOperation, undefined);
}

/** After a result, the caller drops the handle in the write that records it. */
export async function resume<T>(
  scope: MachineScope,
  call: SlowCall,
  act: (handle: string | undefined) => Promise<T>,
): Promise<T> {
  try {
    return await act(handleOf(scope.machine, call));
  } catch (error) {
    if (error instanceof InProgress) {
      const stored = JSON.stringify({ call, handle: error.handle, uid: scope.machine.metadata.uid });
      await scope.edit((draft) => setAnnotation(draft, OwnAnnotation.vmOperation, stored));
    } else if (error instanceof DriverError && !error.inDoubt) {
      await scope.edit((draft) => dropHandle(draft, call));
    }
    throw error;
  }
}

/** The provider's own words change from call to call, and would cause a write each time. */
export function awaitCall({ pass }: MachineScope, call: SlowCall, waitMs: number, deadline?: number): Waiting {
  const wakeAt = pass.clock.now() + Math.min(Math.max(waitMs, second / 10), 10 * minute);
  return waiting(
    'in-progress',
    `The provider is still ${doing[call]} the VM.`,
    Math.min(wakeAt, deadline ?? wakeAt),
    deadline,
  );
}
