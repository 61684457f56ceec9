import { settled } from '../../queue/outcome.ts';
import type { Reconcile } from '../pass.ts';

export const probeApiHealth: Reconcile = async () => settled;
