/** The sandbox runs under the roles and the webhook rules that we ship, so that every test exercises them. */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import type { KubeObject } from '../kube/kinds/meta.ts';
import { accounts } from './control-plane.ts';

const packageRoot = dirname(createRequire(import.meta.url).resolve('millwright/package.json'));
const shipped = (path: string): string => readFileSync(join(packageRoot, 'deploy', path), 'utf8');

export const examplesDir = join(packageRoot, 'examples');

/** The roles that `deploy/` gives the service account of this name, each with a binding to the user. */
export function rolesFor(user: string, withExtension = false): object[] {
  const apiGroup = 'rbac.authorization.k8s.io';
  const accountOf = ({ metadata }: KubeObject): string =>
    [accounts.serve, accounts.relay].find((name) => metadata.name.startsWith(name)) ?? accounts.worker;
  return ['base/control-role.yaml', 'target/roles.yaml', 'overlays/pods/roles.yaml']
    .concat(withExtension ? ['gardener/roles.yaml'] : [])
    .flatMap((path) => parseAllDocuments(shipped(path)))
    .map((document): KubeObject => document.toJS())
    .filter((role) => accountOf(role) === user)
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
}

function configuration(path: string, { url, authority }: Hook, change: (hook: { rules: object[] }) => object): object {
  const { metadata, webhooks, ...rest } = parse(shipped(path));
  const clientConfig = { url, caBundle: Buffer.from(authority).toString('base64') };
  return {
    ...rest,
    metadata: { name: `${metadata.name}-sandbox` },
    webhooks: [change({ ...webhooks[0], clientConfig })],
  };
}

/** Without a watch, `withNodes` gives the only prompt news of a Node. */
export function admissionHook({
  skippedUser,
  withNodes,
  ...at
}: Hook & { skippedUser: string; withNodes: boolean }): object {
  const nodes = { apiGroups: [''], apiVersions: ['v1'], operations: ['*'], resources: ['nodes', 'nodes/status'] };
  return configuration('admission/webhook.yaml', at, (hook) => ({
    ...hook,
    namespaceSelector: {},
    matchConditions: [{ name: 'not-our-own-write', expression: `request.userInfo.username != '${skippedUser}'` }],
    rules: withNodes ? [...hook.rules, nodes] : hook.rules,
  }));
}

export function placeholderHook(at: Hook): object {
  return configuration('gardener/webhook.yaml', at, (hook) => hook);
}
