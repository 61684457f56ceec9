import type { ClassRequest } from '../../../../providers/driver.ts';
import type { Judge } from '../judge.ts';

export const credentialOf = (namespace: string): string => `credential-of-${namespace}`;

/** A pass writes only under its lock and within its own cluster, and calls the cloud with that cluster's credentials. */
export function judgeIsolation(judge: Judge): void {
  const { world, namespace, target } = judge;
  world.before(
    ({ key, system }) => system !== 'redis' && key.includes(`/${namespace}/`),
    (request) => {
      const { system, isWrite, key, verb, kind } = request;
      // No lock covers the Namespace, on which any pass may record consent by a conditional write.
      if (isWrite && kind !== 'Namespace' && !request.sentUnderLock)
        judge.object('only the lock holder writes', `${key} sent ${verb} ${kind}`);
      const isAtHome =
        system === 'cloud'
          ? // A Secret that has just been taken away gives no credential at all.
            String((request.body as ClassRequest).secret.credential ?? credentialOf(namespace)) ===
            credentialOf(namespace)
          : !isWrite ||
            system === target?.id ||
            system === 'empty' ||
            (system === 'control' && (request.namespace ?? request.name) === namespace);
      if (!isAtHome) judge.object('clusters stay apart', `${key} sent ${verb} ${kind} to ${system}`);
    },
    Number.POSITIVE_INFINITY,
  );
}
