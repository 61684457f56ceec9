/** The sandbox runs under the roles and the webhook rules that we ship, so that every test exercises them. */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import type { KubeObject } from '../kube/kinds/meta.ts';

const packageRoot = dirname(createRequire(import.meta.url).resolve('millwright/package.json'));
const shipped = (path: string): string => readFileSync(join(packageRoot, 'deploy', path), 'utf8');

export const examplesDir = join(packageRoot, 'examples');

/** The roles of `deploy/`, each with a binding to the user. */
export function rolesFor(user: string): object[] {
  const apiGroup = 'rbac.authorization.k8s.io';
  return ['base/control-role.yaml', 'target/roles.yaml']
    .flatMap((path) => parseAllDocuments(shipped(path)))
    .map((document): KubeObject => document.toJS())
    .flatMap((role) => [
      role,
      {
        apiVersion: role.apiVersion,
        kind: `${role.kind}Binding`,
        metadata: { name: `${role.metadata.name}-sandbox`, namespace: role.metadata.namespace },
        roleRef: { apiGroup, kind: role.kind, name: role.metadata.name },
        subjects: [{ apiGroup, kind: 'User', name: user }],
      },
    ]);
}

export interface Hook {
  readonly url: string;
  readonly authority: string;
  readonly skippedUser: string;
  /** Without a watch, this is the only prompt news of a Node. */
  readonly withNodes: boolean;
}

export function admissionHook({ url, authority, skippedUser, withNodes }: Hook): object {
  const { metadata, webhooks, ...configuration } = parse(shipped('admission/webhook.yaml'));
  const [hook] = webhooks;
  const nodes = { apiGroups: [''], apiVersions: ['v1'], operations: ['*'], resources: ['nodes', 'nodes/status'] };
  return {
    ...configuration,
    metadata: { name: `${metadata.name}-sandbox` },
    webhooks: [
      {
        ...hook,
        clientConfig: { url, caBundle: Buffer.from(authority).toString('base64') },
        matchConditions: [{ name: 'not-our-own-write', expression: `request.userInfo.username != '${skippedUser}'` }],
        rules: withNodes ? [...hook.rules, nodes] : hook.rules,
      },
    ],
  };
}
