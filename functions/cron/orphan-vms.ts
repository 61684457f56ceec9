import { settled } from '../../queue/outcome.ts';
import type { Reconcile } from '../pass.ts';

export const sweepOrphanVms: Reconcile = async () => settled;
