/** Thrown by `Run.confirm`. Another worker may own the key now, so the pass must end without further effects. */
export class LockLost extends Error {
  override readonly name = 'LockLost';
}
