/** The virtual cloud over HTTP: the provider protocol, and the routes that look into it and disturb it. */
import Fastify, { type FastifyInstance } from 'fastify';
import * as z from 'zod';
import { DriverError } from '../errors.ts';
import { explain } from '../http/protocol.ts';
import { addProtocolRoutes } from '../http/routes.ts';
import { noCalls, type VirtualCloud } from './cloud.ts';
import { parseKnobs } from './knobs.ts';
import type { Kubelets } from './kubelets.ts';
import type { VirtualVm } from './ledger.ts';

interface Named {
  Params: { name: string };
}

const name = z.string().min(1);
const plantedVm = z.object({
  providerID: name,
  namespace: name.optional(),
  machine: name,
  nodeName: name.optional(),
  tags: z.array(name).optional(),
});
const chosenVm = z.object({ providerID: name, forget: z.boolean().default(false) });
const health = z.object({ ready: z.literal([true, false, 'Unknown']) });

export function createVirtualServer(cloud: VirtualCloud, kubelets: Kubelets): FastifyInstance {
  const app = Fastify({ bodyLimit: 8 * 2 ** 20, forceCloseConnections: true, routerOptions: { maxParamLength: 253 } });
  // Spares `curl -d` a header.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, app.getDefaultJsonParser('error', 'error'));
  app.setErrorHandler((error, _request, reply) => {
    if (error instanceof z.ZodError) return reply.code(400).send({ message: explain(error) });
    return error instanceof DriverError ? reply.code(400).send({ message: error.message }) : reply.send(error);
  });
  addProtocolRoutes(app, cloud);

  app.get('/vms', () => cloud.ledger.history.map(shown));
  app.post('/vms', ({ body }, reply) => {
    const vm = plantedVm.parse(body);
    if (cloud.ledger.get(vm.providerID)) return reply.code(409).send({ message: `${vm.providerID} exists already` });
    return reply.code(201).send(shown(cloud.plant({ ...vm, nodeName: vm.nodeName ?? vm.machine })));
  });
  for (const action of ['stop', 'start', 'terminate'] as const) {
    app.post(`/vms/${action}`, async ({ body }, reply) => {
      const { providerID, forget } = chosenVm.parse(body);
      const vm = cloud.ledger.get(providerID);
      if (!vm) return reply.code(404).send({ message: `there is no live VM ${providerID}` });
      // What the node lifecycle controller writes once the kubelet has fallen silent.
      await kubelets.setReady(vm.nodeName, vm, action === 'start' || 'Unknown');
      await cloud[action](vm, { forget });
      return shown(vm);
    });
  }
  app.get('/disks', () => [...cloud.disks]);
  app.get<Named>('/calls/:name', ({ params }) => cloud.calls.get(params.name) ?? noCalls());

  app.put<Named>('/nodes/:name/health', async ({ params, body }, reply) => {
    const { ready } = health.parse(body);
    const found = await kubelets.setReady(params.name, cloud.ledger.ofNode(params.name)[0], ready);
    return found ? { ready } : reply.code(404).send({ message: `there is no Node ${params.name}` });
  });
  app.post<Named>('/nodes/:name/join', async ({ params }, reply) => {
    const joined = await Promise.all(cloud.ledger.ofNode(params.name).map((vm) => kubelets.join(vm)));
    return joined.includes(true) ? {} : reply.code(404).send({ message: `no VM runs the kubelet of ${params.name}` });
  });

  app.put<Named>('/knobs/:name', ({ params, body }) => {
    const knobs = z.looseObject({}).parse(body);
    parseKnobs(knobs);
    cloud.overrides.set(params.name, knobs);
    return knobs;
  });
  return app;
}

function shown({ providerID, namespace, machine, nodeName, createdAt, deletedAt, stopped }: VirtualVm): object {
  return {
    providerID,
    namespace,
    machine,
    nodeName,
    stopped: stopped || undefined,
    createdAt: new Date(createdAt),
    deletedAt: deletedAt === undefined ? undefined : new Date(deletedAt),
  };
}
