/** A new process of the packaged admission function: it loads, reads its secret, reaches Redis, judges and enqueues. */
import { Redis } from 'ioredis';
import { deployFunctions } from '../support/aws-lambda.ts';
import { aMachineDeployment } from '../support/builders.ts';
import { startBareRedis } from '../support/servers.ts';
import { median, progress, repeat, seconds } from './figures.ts';
import { inScope } from './scope.ts';

const token = 'the-token-of-the-benchmark';

export function coldStart(runs) {
  return inScope(async (t) => {
    const { url } = await startBareRedis(t);
    const redis = new Redis(url);
    t.teardown(() => redis.disconnect());
    const settings = { token, 'redis-url': url, namespace: 'default' };
    const aws = await deployFunctions(t, { 'millwright/dev/settings': JSON.stringify(settings) });
    const object = aMachineDeployment('web');
    const request = {
      uid: 'cold',
      operation: 'CREATE',
      resource: { resource: 'machinedeployments' },
      namespace: 'default',
      name: 'web',
      object,
    };

    async function admit() {
      const answer = await fetch(`${aws.url}/admission`, {
        method: 'POST',
        headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
        body: JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }),
      });
      const review = await answer.json();
      if (!review.response?.allowed) throw new Error(`the write was not admitted: ${JSON.stringify(review)}`);
    }

    // The first call also unpacks the zip file, which is the platform's share.
    await admit();
    const times = await repeat(3 * runs, async () => {
      await Promise.all(aws.runs);
      await aws.kill();
      // With nothing on record, the function must also start a worker before it answers.
      await redis.flushall();
      return seconds(admit);
    });
    progress(`cold starts: ${times.map((time) => time.toFixed(2)).join(' ')} s`);
    return { seconds: median(times) };
  });
}
