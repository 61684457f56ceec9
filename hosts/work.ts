/** Wires the reconcilers to real API servers, clouds and Redis. */
import { randomInt } from 'node:crypto';
import { createReconciler } from '../functions/dispatch.ts';
import type { Connections, Services } from '../functions/runtime/services.ts';
import { beginSnapshot } from '../inspect/snapshot.ts';
import { pollKey } from '../kube/rules/key.ts';
import { createDrivers } from '../providers/registry.ts';
import { redisBuckets } from '../providers/shared/rate-limit.ts';
import type { WorkerOptions } from '../queue/worker.ts';
import type { Host } from './host.ts';

const randomRange = 2 ** 47;

function openServices({ options, log, backend }: Host, connections: Connections): Services {
  const { jobs, notes, entries, history, meter, pool } = backend;
  return {
    ...{ log, connections, notes, entries, history, meter },
    settings: options.settings,
    clock: Date,
    random: { fraction: () => randomInt(randomRange) / randomRange },
    drivers: createDrivers({ ...options.drivers, meter, buckets: redisBuckets(backend.redis) }),
    waker: jobs,
    beginSnapshot: () => beginSnapshot({ notes, clock: Date }),
    isPaused: (namespace) => pool.isPaused(namespace),
  };
}

/** What a standing worker and a bounded run both need. */
export function workerOptions(host: Host, connections: Connections): WorkerOptions {
  return {
    reconcile: createReconciler(openServices(host, connections)),
    slots: host.options.concurrentSyncs,
    resyncMs: host.options.settings.minResyncPeriod,
    seedKey: pollKey,
    routineTimers: ['poll', 'api-probe', 'orphan-sweep', 'secrets'],
    log: host.log,
  };
}
