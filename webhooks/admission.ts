/** `POST /admission`: refuses invalid writes, and wakes the keys that valid ones concern. It fails open. */
import type { FastifyInstance } from 'fastify';
import { describeProblems } from '../kube/rules/validation.ts';
import { judge, reportsOf, reviewSchema, type Verdict, type Write } from './admission-review.ts';
import { type Report, routeReports } from './changes.ts';
import type { WebhookDependencies } from './dependencies.ts';
import { orUnavailable } from './enqueue.ts';
import { parseOrRefuse, Refusal } from './refusal.ts';
import { addSink } from './tokens.ts';

/** The write is committed after our answer, and after any other webhook's, so no single delay is safe. */
const looksAfterMs = [50, 1000, 5000, 30_000];
const problemsShown = 20;

export function addAdmission(app: FastifyInstance, dependencies: WebhookDependencies): void {
  addSink(app, dependencies, '/admission', async ({ body }) => {
    const { request: write } = parseOrRefuse(reviewSchema, body, 'review');
    const { problems, warnings, reports } = assess(write, dependencies);
    const allowed = problems.length === 0;
    // If the queue is down, the poll finds the change.
    if (allowed) await orUnavailable(wakeRepeatedly(dependencies, reports)).catch(() => undefined);
    const message = describeProblems(problems.slice(0, problemsShown));
    return {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: { uid: write.uid, allowed, warnings, status: allowed ? undefined : { code: 422, message } },
    };
  });
}

/** The API server checks an object against its schema first, so one that we cannot even read did not come from there. */
function assess(write: Write, dependencies: WebhookDependencies): Verdict & { reports: Report[] } {
  try {
    return { ...judge(write, dependencies), reports: reportsOf(write) };
  } catch {
    throw new Refusal(400, 'review.request.object does not fit the schema of its kind');
  }
}

async function wakeRepeatedly(dependencies: WebhookDependencies, reports: readonly Report[]): Promise<void> {
  const routes = new Map((await routeReports(dependencies, reports)).map(({ key, afterMs = 0 }) => [key, afterMs]));
  await dependencies.waker.wake(
    [...routes].flatMap(([key, afterMs]) => looksAfterMs.map((ms) => ({ key, afterMs: afterMs + ms }))),
  );
}
