/** The admission, watch and cron functions. They reach only Redis, and start the worker function when none is alive. */
import awsLambdaFastify from '@fastify/aws-lambda';
import type { FastifyInstance } from 'fastify';
import { pollKey } from '../kube/rules/key.ts';
import { addAdmission } from '../webhooks/admission.ts';
import { createApp } from '../webhooks/app.ts';
import { addCron } from '../webhooks/cron.ts';
import type { WebhookDependencies } from '../webhooks/dependencies.ts';
import { addWatch } from '../webhooks/watch.ts';
import { keptWarm, requiredVariable } from './lambda.ts';
import { openWebhookDependencies } from './webhook-dependencies.ts';

type Handler = (event: { readonly requestContext?: object }, context: object) => Promise<unknown>;

const invokeTimeoutMs = 3000;

/** A webhook answers within a second even if this is not done, but the instance freezes as soon as it has. */
let invocation: Promise<unknown> | undefined;

async function invokeWorker(): Promise<void> {
  const { InvokeCommand, LambdaClient } = await import('@aws-sdk/client-lambda');
  const client = new LambdaClient();
  const FunctionName = requiredVariable('MILLWRIGHT_WORKER_FUNCTION');
  await client
    .send(new InvokeCommand({ FunctionName, InvocationType: 'Event' }), {
      abortSignal: AbortSignal.timeout(invokeTimeoutMs),
    })
    .finally(() => client.destroy());
}

function handlerFor(
  addRoutes: (app: FastifyInstance, dependencies: WebhookDependencies) => void,
  onSchedule?: (dependencies: WebhookDependencies) => Promise<void>,
): Handler {
  const open = keptWarm(async (host) => {
    const dependencies = openWebhookDependencies(host, async () => {
      invocation = invokeWorker();
      await invocation;
    });
    const app = createApp(host.log);
    addRoutes(app, dependencies);
    return { dependencies, proxy: awsLambdaFastify<object>(app, { decorateRequest: false }) };
  });

  return async (event, context) => {
    const { dependencies, proxy } = await open();
    // Only API Gateway's events have a request context, and anything else has already passed IAM.
    if (onSchedule && !event.requestContext) return onSchedule(dependencies);
    const response = await proxy(event, context);
    await Promise.allSettled([invocation]);
    return response;
  };
}

export const admission = handlerFor(addAdmission);
export const watch = handlerFor(addWatch);
export const cron = handlerFor(addCron, ({ waker }) => waker.wake([{ key: pollKey }]));
