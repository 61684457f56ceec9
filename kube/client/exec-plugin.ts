/** Runs a kubeconfig's credential plugin. The client library's runner tells it nothing, and keeps a refused token. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { minute } from '../kinds/duration.ts';

export interface ExecConfig {
  readonly apiVersion?: string;
  readonly command: string;
  readonly args?: readonly string[] | null;
  readonly env?: readonly { readonly name: string; readonly value: string }[] | null;
  readonly installHint?: string;
  readonly interactiveMode?: 'Never' | 'IfAvailable' | 'Always';
  readonly provideClusterInfo?: boolean;
}

export interface ExecStatus {
  readonly token?: string;
  readonly clientCertificateData?: string;
  readonly clientKeyData?: string;
  readonly expirationTimestamp?: string;
}

type Cluster = Readonly<Record<string, unknown>>;

const clusterKeys = ['server', 'tls-server-name', 'insecure-skip-tls-verify', 'proxy-url', 'disable-compression'];
const configExtension = 'client.authentication.k8s.io/exec';

export class ExecPlugin {
  readonly #config: ExecConfig;
  readonly #cluster: Cluster;
  #status: ExecStatus | undefined;

  constructor(config: ExecConfig, cluster: Cluster) {
    this.#config = config;
    this.#cluster = cluster;
  }

  async credentials(): Promise<ExecStatus> {
    const hasExpired = Date.parse(this.#status?.expirationTimestamp ?? '') <= Date.now();
    if (!this.#status || hasExpired) this.#status = await this.#run();
    return this.#status;
  }

  forget(): void {
    this.#status = undefined;
  }

  async #run(): Promise<ExecStatus> {
    const { apiVersion, command, args, env, installHint = '', interactiveMode, provideClusterInfo } = this.#config;
    const failure = (what: string): Error => new Error(`the credential plugin ${command} ${what}`.trim());
    const interactive = interactiveMode !== 'Never' && process.stdin.isTTY === true;
    if (interactiveMode === 'Always' && !interactive) throw failure('needs a terminal');

    const spec = { interactive, cluster: provideClusterInfo ? clusterInfo(this.#cluster) : undefined };
    const child = spawn(command, args ?? [], {
      env: {
        ...process.env,
        ...Object.fromEntries(env?.map(({ name, value }) => [name, value]) ?? []),
        KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
      },
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
      // A person may take their time to log in.
      ...(!interactive && { signal: AbortSignal.timeout(minute), killSignal: 'SIGKILL' }),
    });
    const [output, [code]] = await Promise.all([text(child.stdout), once(child, 'exit')]).catch((error) => {
      throw failure(
        error.name === 'AbortError' ? 'took over a minute' : `cannot be run (${error.code}). ${installHint}`,
      );
    });
    if (code !== 0) throw failure(`ended with status ${code}`);
    const status = parseStatus(output);
    if (status?.token || (status?.clientCertificateData && status.clientKeyData)) return status;
    throw failure('gave neither a token nor a certificate with its key');
  }
}

/** A parser's error would quote the output, which is secret. */
function parseStatus(output: string): ExecStatus | undefined {
  try {
    return JSON.parse(output).status;
  } catch {
    return undefined;
  }
}

function clusterInfo(cluster: Cluster): Cluster {
  const { 'certificate-authority': caFile, 'certificate-authority-data': caData, extensions } = cluster;
  return {
    ...Object.fromEntries(clusterKeys.map((key) => [key, cluster[key]])),
    'certificate-authority-data': caData ?? (caFile ? readFileSync(String(caFile), 'base64') : undefined),
    config: Array.isArray(extensions) ? extensions.find(({ name }) => name === configExtension)?.extension : undefined,
  };
}
