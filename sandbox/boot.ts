import { randomBytes } from 'node:crypto';
import { machineApiVersion } from '../kube/kinds/resources.ts';
import type { Child, Children } from './children.ts';
import { accounts, startControlPlane } from './control-plane.ts';
import { startControllers } from './controllers.ts';
import { sandboxEnvironment, type Variables } from './environment.ts';
import { installKinds } from './kinds.ts';
import type { Kubectl } from './kubectl.ts';
import { answers, loopback } from './loopback.ts';
import { admissionHook, examplesDir, type Hook, placeholderHook, rolesFor } from './manifests.ts';
import { freePort } from './ports.ts';
import type { Programs } from './programs.ts';
import { startRedis } from './redis.ts';

export type EventSource = 'watch' | 'admission';

export interface SandboxOptions {
  readonly dir: string;
  readonly empty: boolean;
  readonly workers: number;
  readonly events: readonly EventSource[];
  readonly crds?: string;
  readonly full: boolean;
  readonly gardener: boolean;
  /** The controller flags. */
  readonly variables: Variables;
}

export interface BootContext {
  /** An empty directory for data and credentials. */
  readonly stateDir: string;
  readonly programs: Programs;
  readonly children: Children;
  readonly signal: AbortSignal;
  readonly report: (message: string) => void;
}

/** The content of `sandbox.json`. */
export interface SandboxInfo {
  readonly kubeconfig: string;
  readonly kubectl: string;
  readonly redisUrl: string;
  readonly url: string;
  readonly token: string;
  readonly cloudUrl: string;
  readonly auditLog: string;
  readonly env: Variables;
  readonly pids: Readonly<Record<'etcd' | 'apiserver' | 'redis' | 'cloud' | 'serve', number>> & {
    readonly relay?: number | undefined;
    readonly 'controller-manager'?: number;
    readonly scheduler?: number;
    readonly workers: readonly number[];
  };
}

export async function boot(options: SandboxOptions, context: BootContext): Promise<SandboxInfo> {
  const { stateDir, programs, children, signal, report } = context;

  report('Starting etcd, kube-apiserver and Redis');
  const redis = await startRedis(children, programs['redis-server'], stateDir);
  const plane = await startControlPlane({ dir: stateDir, programs, children, signal });
  await installKinds(plane, children, options.crds, options.gardener);
  const roles = Object.values(accounts).flatMap((user) => rolesFor(user, options.gardener));
  await create(plane.kubectl, roles);
  const controllers = options.full ? await startControllers(plane, context) : {};

  report('Starting the virtual cloud, the webhooks and the workers');
  const [port, cloudPort, admissionPort] = [await freePort(), await freePort(), await freePort()];
  const access = {
    redisUrl: redis.url,
    url: `http://${loopback}:${port}`,
    token: newToken(),
    cloudUrl: `http://${loopback}:${cloudPort}`,
  };
  const { admin, [accounts.worker]: controllerKubeconfig } = plane.kubeconfigs;
  const env = sandboxEnvironment(
    { ...access, sinkToken: newToken(), adminKubeconfig: admin, controllerKubeconfig },
    options.variables,
  );

  const launch = async (name: string, args: readonly string[], ownPort: number, own?: Variables): Promise<Child> => {
    const path = name === 'cloud' ? '/vms' : '/readyz';
    const self = [...process.execArgv, ...process.argv.slice(1, 2)];
    const child = children.start(name, {
      program: process.execPath,
      args: [...self, ...args, `--port=${ownPort}`],
      env: { ...env, ...own, MILLWRIGHT_ADDRESS: loopback },
    });
    await children.ready(child, () => answers(`http://${loopback}:${ownPort}${path}`));
    return child;
  };
  const cloudArgs = ['provider', 'virtual', `--kubeconfig=${plane.kubeconfigs['virtual-cloud']}`];
  if (options.full) cloudArgs.push('--heartbeats');
  // A kubeconfig that was given as a flag is used as it is.
  const asAccount = (user: keyof typeof plane.kubeconfigs, variable: string, replaces = variable): Variables =>
    env[replaces] === controllerKubeconfig ? { [variable]: plane.kubeconfigs[user] } : {};
  const serveEnv = asAccount(accounts.serve, 'MILLWRIGHT_SERVE_KUBECONFIG', 'MILLWRIGHT_CONTROL_KUBECONFIG');
  const relayEnv = {
    ...asAccount(accounts.relay, 'MILLWRIGHT_CONTROL_KUBECONFIG'),
    ...asAccount(accounts.relay, 'MILLWRIGHT_TARGET_KUBECONFIG'),
  };
  const serveArgs = [
    'serve',
    `--admission-port=${admissionPort}`,
    `--tls-cert-file=${plane.tls.certFile}`,
    `--tls-private-key-file=${plane.tls.keyFile}`,
  ];
  const [cloud, serve, relay, ...workers] = await Promise.all([
    launch('cloud', cloudArgs, cloudPort),
    launch('serve', serveArgs, port, serveEnv),
    options.events.includes('watch') ? launch('relay', ['relay'], await freePort(), relayEnv) : undefined,
    ...Array.from({ length: options.workers }, async (_, index) =>
      launch(`worker-${index + 1}`, ['worker'], await freePort()),
    ),
  ]);

  const at = (route: string): Hook => ({
    url: `https://${loopback}:${admissionPort}/${route}/${env.MILLWRIGHT_SINK_TOKEN}`,
    authority: plane.tls.cert,
  });
  if (options.gardener) await create(plane.kubectl, [placeholderHook(at('placeholder'))]);
  if (options.events.includes('admission')) {
    await create(plane.kubectl, [
      admissionHook({ ...at('admission'), skippedUser: accounts.worker, withNodes: !relay }),
    ]);
    await children.ready(serve, () => refusesInvalidObjects(plane.kubectl));
  }
  if (!options.empty) await plane.kubectl(['apply', '--validate=false', `--filename=${examplesDir}`]);

  const pids = {
    etcd: plane.etcd.pid,
    apiserver: plane.apiserver.pid,
    ...controllers,
    redis: redis.pid,
    cloud: cloud.pid,
    serve: serve.pid,
    relay: relay?.pid,
    workers: workers.map(({ pid }) => pid),
  };
  return { kubeconfig: admin, kubectl: programs.kubectl, ...access, auditLog: plane.auditLog, env, pids };
}

const newToken = (): string => randomBytes(16).toString('hex');

function create(kubectl: Kubectl, objects: readonly object[], ...flags: string[]): Promise<string> {
  return kubectl(['create', '--validate=false', '--filename=-', ...flags], objects);
}

/** The API server takes a moment to act on a new hook, and a write made before then would go unheard. */
function refusesInvalidObjects(kubectl: Kubectl): Promise<boolean> {
  const classless = { apiVersion: machineApiVersion, kind: 'Machine', metadata: { name: 'probe' }, spec: {} };
  return create(kubectl, [classless], '--dry-run=server').then(
    () => false,
    (error: Error) => error.message.includes('denied the request'),
  );
}
