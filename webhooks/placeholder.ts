/** `POST /placeholder`: the mutating webhook that keeps gardenlet from putting upstream back. It needs no Redis. */
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import type { KubeApi } from '../kube/client/api.ts';
import type { Deployment } from '../kube/kinds/core.ts';
import { Deployments, MachineClasses, Namespaces, Secrets } from '../kube/kinds/resources.ts';
import { targetSecret, upstreamDeploymentName } from '../kube/kinds/wire-keys.ts';
import { isPlaceholder } from '../kube/rules/consent.ts';
import { hasOptedIn, missingDrivers } from '../kube/rules/extension.ts';
import { placeholderProblem, placeholderTemplate } from '../kube/rules/placeholder.ts';
import type { WebhookDependencies } from './dependencies.ts';
import { parseOrRefuse } from './refusal.ts';
import { addSink } from './tokens.ts';

export interface PlaceholderOptions {
  readonly control: KubeApi;
  /** The names of the pool's drivers. */
  readonly providers: readonly string[];
  readonly image: string;
}

const object = z.custom<Deployment>((value) => typeof value === 'object' && value !== null).nullish();
const writeSchema = z.object({
  uid: z.string(),
  resource: z.object({ resource: z.string() }),
  subResource: z.string().optional(),
  namespace: z.string().regex(/^[a-z0-9][-a-z0-9]{0,62}$/),
  object,
  oldObject: object,
});
const reviewSchema = z.object({ request: writeSchema });

export function addPlaceholder(
  app: FastifyInstance,
  dependencies: WebhookDependencies,
  options: PlaceholderOptions,
): void {
  addSink(app, dependencies, '/placeholder', async ({ body }) => {
    const { request: write } = parseOrRefuse(reviewSchema, body, 'review');
    // Letting the write through unchanged would start upstream beside us.
    const verdict = await judge(write, options).catch(({ message }: Error) =>
      refusal(503, `Millwright cannot tell whether it serves this shoot: ${message}`),
    );
    return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: { uid: write.uid, ...verdict } };
  });
}

async function judge(write: z.infer<typeof writeSchema>, options: PlaceholderOptions): Promise<object> {
  const { object: deployment, oldObject, resource, subResource, namespace } = write;
  const isSwitch = resource.resource === Deployments.plural && !subResource;
  if (!isSwitch || deployment?.metadata?.name !== upstreamDeploymentName) return { allowed: true };
  if (!(await isServed(namespace, oldObject, options))) return { allowed: true };

  const problem = placeholderProblem(deployment);
  if (problem) return refusal(422, problem);
  const value = placeholderTemplate(deployment.spec?.template, options.image);
  const patch = Buffer.from(JSON.stringify([{ op: 'replace', path: '/spec/template', value }])).toString('base64');
  return { allowed: true, patchType: 'JSONPatch', patch };
}

/** Upstream is never removed from a shoot that we cannot serve, and one odd class does not bring it back. */
async function isServed(
  name: string,
  stored: Deployment | null | undefined,
  { control, providers }: PlaceholderOptions,
): Promise<boolean> {
  const [namespace, target] = await Promise.all([
    control.get(Namespaces, { name }),
    control.get(Secrets, { namespace: name, name: targetSecret.name }),
  ]);
  if (!target || !hasOptedIn(namespace)) return false;
  if (stored && isPlaceholder(stored)) return true;
  return !missingDrivers(namespace, await control.list(MachineClasses, { namespace: name }), providers);
}

function refusal(code: number, message: string): object {
  return { allowed: false, status: { code, message } };
}
