import { ServerClock } from '../../../kube/client/server-clock.ts';
import type { Send } from './ports.ts';
import type { Process } from './process.ts';
import type { Timeline } from './timeline.ts';

/** Gives a worker a clock that is wrong by so much, and corrects it from the control cluster's answers, as hosts do. */
export function withSkew(worker: Process, skewMs: number, timeline: Timeline, send: Send): Send {
  if (skewMs === 0) return send;
  const local = { now: (): number => timeline.now() + skewMs };
  const clock = new ServerClock(local);
  const dateHeader = (): number => Math.floor(timeline.now() / 1000) * 1000;
  clock.observe({ serverTime: dateHeader(), sentAt: local.now(), receivedAt: local.now() });
  worker.clock = clock;
  return async (call, effect) => {
    if (call.system !== 'control') return send(call, effect);
    const sentAt = local.now();
    let serverTime = Number.NaN;
    const answer = await send(call, () => {
      serverTime = dateHeader();
      return effect();
    });
    clock.observe({ serverTime, sentAt, receivedAt: local.now() });
    return answer;
  };
}
