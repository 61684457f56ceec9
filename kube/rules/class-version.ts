import type { MachineClass } from '../kinds/machine-class.ts';
import { shortHash } from './digest.ts';

/** Changes with whatever in a class shapes a VM. The API server sorts keys, so equal specs give equal text. */
export function classVersionOf({ provider, providerSpec, secretRef }: MachineClass): string {
  return shortHash(JSON.stringify([provider, providerSpec, secretRef?.name]));
}
