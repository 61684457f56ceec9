/** The Secret through which we reach a shoot. Gardener's token requestor fills it, and keeps it fresh. */
import type { KubeApi } from '../../kube/client/api.ts';
import { releaseTargetSecret } from '../../kube/client/release.ts';
import { Secrets } from '../../kube/kinds/resources.ts';
import { targetSecret, upstreamDeploymentName } from '../../kube/kinds/wire-keys.ts';
import { createOwned, deleteOwned } from './owned.ts';

const account = 'serviceaccount.resources.gardener.cloud';

/** It asks for upstream's own account, which Gardener has already given its roles in the shoot. */
export async function requestShootAccess(control: KubeApi, namespace: string): Promise<void> {
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: namespace, cluster: { server: `https://kube-apiserver.${namespace}.svc` } }],
    users: [{ name: namespace, user: { token: '' } }],
    contexts: [{ name: namespace, context: { cluster: namespace, user: namespace } }],
    'current-context': namespace,
  };
  await createOwned(control, Secrets, {
    metadata: {
      namespace,
      name: targetSecret.name,
      labels: { 'resources.gardener.cloud/purpose': 'token-requestor', 'resources.gardener.cloud/class': 'shoot' },
      annotations: {
        [`${account}/name`]: upstreamDeploymentName,
        [`${account}/namespace`]: 'kube-system',
        [`${account}/inject-ca-bundle`]: 'true',
      },
    },
    data: { [targetSecret.key]: Buffer.from(JSON.stringify(kubeconfig)).toString('base64') },
  });
}

/** Deleted first, since nothing can put a finalizer back on it after that. */
export async function dropShootAccess(control: KubeApi, namespace: string): Promise<void> {
  await deleteOwned(control, Secrets, { namespace, name: targetSecret.name });
  await releaseTargetSecret(control, namespace);
}
