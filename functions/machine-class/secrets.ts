import { settled } from '../../queue/outcome.ts';
import type { Reconcile } from '../pass.ts';

export const reconcileSecrets: Reconcile = async () => settled;
