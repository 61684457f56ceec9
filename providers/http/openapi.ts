import * as z from 'zod';
import {
  deferral,
  deferralStatus,
  failure,
  operationNames,
  operations,
  pathOf,
  progress,
  progressStatus,
  protocolVersion,
  sharedSchemas,
} from './protocol.ts';

const pointer = (id: string): string => `#/components/schemas/${id}`;

function pascalCase(name: string): string {
  return name.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase());
}

/** The protocol as OpenAPI 3.1. */
export function describeProtocol(): object {
  const registry = z.registry<{ id: string }>();
  const named = (id: string, schema: z.ZodType): object => {
    if (!registry.has(schema)) registry.add(schema, { id });
    return { 'application/json': { schema: { $ref: pointer(registry.get(schema)?.id ?? id) } } };
  };
  for (const [id, schema] of Object.entries(sharedSchemas)) named(id, schema);

  const paths = operationNames.map((name) => {
    const { summary, request, response } = operations[name];
    const post = {
      operationId: name,
      summary,
      requestBody: { required: true, content: named(`${pascalCase(name)}Request`, request) },
      responses: {
        200: { description: 'Success.', content: named(`${pascalCase(name)}Answer`, response) },
        ...('mayTakeLong' in operations[name] && {
          [progressStatus]: { description: progress.description, content: named('Progress', progress) },
        }),
        [deferralStatus]: { description: deferral.description, content: named('Deferral', deferral) },
        default: { description: failure.description, content: named('Failure', failure) },
      },
    };
    return [pathOf(name), { post }];
  });

  const generated = Object.entries(z.toJSONSchema(registry, { io: 'input', uri: pointer }).schemas);
  const schemas = Object.fromEntries(generated.map(([id, { $schema, $id, ...schema }]) => [id, schema]));
  return {
    openapi: '3.1.0',
    info: {
      title: 'Millwright provider protocol',
      version: protocolVersion,
      description: 'What Millwright asks of a cloud. Both ends ignore fields that they do not know.',
    },
    security: [{ bearerToken: [] }, { clientCertificate: [] }],
    paths: Object.fromEntries(paths),
    components: {
      schemas,
      securitySchemes: { bearerToken: { type: 'http', scheme: 'bearer' }, clientCertificate: { type: 'mutualTLS' } },
    },
  };
}
