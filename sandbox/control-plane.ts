import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Agent } from 'undici';
import { stringify } from 'yaml';
import type { Child, Children } from './children.ts';
import { type Kubectl, kubectlFor } from './kubectl.ts';
import { answers, loopback, loopbackCertificate } from './loopback.ts';
import { freePort } from './ports.ts';
import type { Programs } from './programs.ts';

/** Each has only the roles that `deploy/` gives the service account of that name. */
export const accounts = { worker: 'millwright', serve: 'millwright-serve', relay: 'millwright-relay' } as const;

const administrators = ['admin', 'virtual-cloud', 'kube-controllers'] as const;
const users = [...administrators, ...Object.values(accounts)];
type User = (typeof users)[number];
const groupsOf = (user: User): string[] => (administrators.some((each) => each === user) ? ['system:masters'] : []);
const forEachUser = (value: (user: User) => string): Record<User, string> =>
  Object.fromEntries(users.map((user) => [user, value(user)])) as Record<User, string>;

export interface ControlPlaneOptions {
  /** An empty directory for its data and credentials. */
  readonly dir: string;
  readonly programs: Pick<Programs, 'etcd' | 'kube-apiserver' | 'kubectl'>;
  readonly children: Children;
  readonly signal?: AbortSignal;
}

export interface ControlPlane {
  readonly etcd: Child;
  readonly apiserver: Child;
  /** Self-contained files, so that they also fit in a Secret. */
  readonly kubeconfigs: Readonly<Record<User, string>>;
  /** As the administrator. */
  readonly kubectl: Kubectl;
  readonly auditLog: string;
  /** The serving certificate, good for any listener on the loopback address. */
  readonly tls: { readonly cert: string; readonly certFile: string; readonly keyFile: string };
}

/** etcd and kube-apiserver, with no controller manager, scheduler or kubelet. */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { dir, programs, children, signal } = options;
  const save = async (name: string, content: string): Promise<string> => {
    await writeFile(join(dir, name), content, { mode: 0o600 });
    return join(dir, name);
  };

  const etcdUrl = `http://${loopback}:${await freePort()}`;
  const peerUrl = `http://${loopback}:${await freePort()}`;
  const etcd = children.start('etcd', {
    program: programs.etcd,
    args: [
      `--data-dir=${join(dir, 'etcd')}`,
      `--listen-client-urls=${etcdUrl}`,
      `--advertise-client-urls=${etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      // A lone member need not wait long to elect itself.
      '--heartbeat-interval=20',
      '--election-timeout=200',
    ],
  });

  const { cert, key } = await loopbackCertificate();
  const tls = { cert, certFile: await save('tls.crt', cert), keyFile: await save('tls.key', key) };
  const tokens = forEachUser(() => randomBytes(24).toString('hex'));
  const tokenLines = users.map((user) => [tokens[user], user, user, ...groupsOf(user)].join(','));
  const tokenFile = await save('tokens.csv', tokenLines.join('\n'));
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = await save('signing.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());
  const auditPolicy = await save('audit-policy.yaml', stringify(metadataAudit));
  const auditLog = join(dir, 'audit.log');
  await children.ready(etcd, () => answers(`${etcdUrl}/health`));

  const port = await freePort();
  const server = `https://${loopback}:${port}`;
  const apiserver = children.start('apiserver', {
    program: programs['kube-apiserver'],
    args: [
      `--etcd-servers=${etcdUrl}`,
      `--bind-address=${loopback}`,
      `--advertise-address=${loopback}`,
      `--secure-port=${port}`,
      '--endpoint-reconciler-type=none',
      '--service-cluster-ip-range=10.0.0.0/24',
      `--cert-dir=${dir}`,
      `--tls-cert-file=${tls.certFile}`,
      `--tls-private-key-file=${tls.keyFile}`,
      '--authorization-mode=RBAC',
      `--token-auth-file=${tokenFile}`,
      '--enable-bootstrap-token-auth',
      `--service-account-issuer=${server}`,
      `--service-account-key-file=${signingKey}`,
      `--service-account-signing-key-file=${signingKey}`,
      // Both count on the controller manager: one for default accounts, the other to lift the taint that it sets.
      '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition',
      '--shutdown-watch-termination-grace-period=1s',
      `--audit-policy-file=${auditPolicy}`,
      `--audit-log-path=${auditLog}`,
      '--audit-log-maxsize=4096',
      '--audit-log-maxbackup=1',
    ],
  });

  const kubeconfigs = forEachUser((user) => join(dir, `${user}.kubeconfig`));
  for (const user of users) await save(`${user}.kubeconfig`, kubeconfigText(server, cert, user, tokens[user]));

  const asAdmin = {
    dispatcher: new Agent({ connect: { ca: cert } }),
    headers: { authorization: `Bearer ${tokens.admin}` },
  };
  try {
    for (const path of ['/readyz', '/api/v1/namespaces/kube-system', '/api/v1/namespaces/default']) {
      await children.ready(apiserver, () => answers(server + path, asAdmin));
    }
  } finally {
    await asAdmin.dispatcher.destroy();
  }
  const kubectl = kubectlFor(programs.kubectl, kubeconfigs.admin, signal);
  return { etcd, apiserver, kubeconfigs, kubectl, auditLog, tls };
}

const metadataAudit = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata' }],
};

function kubeconfigText(server: string, authority: string, user: string, token: string): string {
  const cluster = { server, 'certificate-authority-data': Buffer.from(authority).toString('base64') };
  return stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'sandbox', cluster }],
    users: [{ name: user, user: { token } }],
    contexts: [{ name: 'sandbox', context: { cluster: 'sandbox', user } }],
    'current-context': 'sandbox',
  });
}
