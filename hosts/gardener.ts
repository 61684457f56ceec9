/** Wires the Gardener extension: its reconciler's options, and the mutating webhook. */
import type { FastifyInstance } from 'fastify';
import type { ExtensionOptions } from '../functions/extension/scope.ts';
import { clouds } from '../providers/clouds.ts';
import type { WebhookDependencies } from '../webhooks/dependencies.ts';
import type { HostOptions } from './options.ts';

function providersOf({ drivers }: HostOptions): string[] {
  return [...new Set([...clouds, ...drivers.providers].map(({ name }) => name))];
}

export function extensionOptions(options: HostOptions): ExtensionOptions | undefined {
  const { settings, sinkUrl: url, token } = options;
  return settings.gardener && { providers: providersOf(options), metrics: url && token ? { url, token } : undefined };
}

export async function addGardenerRoutes(
  app: FastifyInstance,
  dependencies: WebhookDependencies,
  options: HostOptions,
): Promise<void> {
  if (!options.settings.gardener) return;
  const [{ addPlaceholder }, { openServeConnections }] = await Promise.all([
    import('../webhooks/placeholder.ts'),
    import('./serve-connections.ts'),
  ]);
  const { control } = openServeConnections(options);
  addPlaceholder(app, dependencies, { control, providers: providersOf(options), image: options.placeholderImage });
}
