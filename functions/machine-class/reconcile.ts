import { settled } from '../../queue/outcome.ts';
import type { Reconcile } from '../pass.ts';

export const reconcileMachineClass: Reconcile = async () => settled;
