/** Wires the reconcilers to real API servers, clouds and Redis. */
import { randomInt } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import pTimeout from 'p-timeout';
import { createReconciler } from '../functions/dispatch.ts';
import type { Connections, Services } from '../functions/runtime/services.ts';
import { beginSnapshot } from '../inspect/snapshot.ts';
import { pollKey } from '../kube/rules/key.ts';
import { createDrivers } from '../providers/registry.ts';
import { redisBuckets } from '../providers/shared/rate-limit.ts';
import type { WorkerOptions } from '../queue/worker.ts';
import { type Kubeconfigs, openConnections } from './connections.ts';
import { extensionOptions } from './gardener.ts';
import { growingWhenBusy } from './heap.ts';
import type { Host } from './host.ts';

const randomRange = 2 ** 47;
const firstAnswerMs = 5000;

function openServices({ options, log, backend, clock }: Host, connections: Connections): Services {
  const { jobs, notes, entries, history, meter, pool } = backend;
  return {
    ...{ log, connections, notes, entries, history, meter },
    settings: options.settings,
    clock,
    sleep: (ms) => setTimeout(ms),
    extension: extensionOptions(options),
    random: { fraction: () => randomInt(randomRange) / randomRange },
    drivers: createDrivers({ ...options.drivers, meter, buckets: redisBuckets(backend.redis) }),
    waker: jobs,
    beginSnapshot: () => beginSnapshot({ notes, clock, settings: options.settings }),
    isPaused: (namespace) => pool.isPaused(namespace),
  };
}

/** What a standing worker and a bounded run both need. Once it is there, the host's clock is the API server's. */
export async function prepareWork(host: Host, given?: Kubeconfigs): Promise<WorkerOptions> {
  const connections = openConnections(host.options, given, host.clock.server);
  // Any answer has the time. Without one, the first read of the first pass brings it, before anything is decided.
  const answer = connections.control.request({ method: 'GET', path: '/version' }).catch(() => undefined);
  await pTimeout(answer, { milliseconds: firstAnswerMs, message: false });
  return {
    reconcile: growingWhenBusy(createReconciler(openServices(host, connections))),
    slots: host.options.concurrentSyncs,
    resyncMs: host.options.settings.minResyncPeriod,
    seedKey: pollKey,
    clockSkewMs: () => host.clock.checkSkew(),
    log: host.log,
  };
}
