import { settled } from '../../queue/outcome.ts';
import type { Reconcile } from '../pass.ts';

export const reconcileMachineDeployment: Reconcile = async () => settled;
