import { isIP } from 'node:net';
import type { Option } from 'commander';
import { type GardenerValues, placeholderImageFlag } from './gardener-flags.ts';
import { countFlag, expect, flag, portFlag } from './values.ts';

export interface ClusterValues extends GardenerValues {
  readonly controlKubeconfig?: string;
  readonly serveKubeconfig?: string;
  readonly targetKubeconfig?: string;
  readonly tokenDir?: string;
  readonly kubeApiQps?: number;
  readonly kubeApiBurst: number;
  readonly concurrentSyncs: number;
}

export function tokenDirFlag(): Option {
  return flag('--token-dir <dir>', 'tenants may name token files under DIR/NAMESPACE');
}

export function clusterFlags(): Option[] {
  return [
    flag('--control-kubeconfig <file>', 'the cluster that holds the objects, or inClusterConfig (default: the target)'),
    flag('--target-kubeconfig <file>', 'the cluster that Nodes join, or inClusterConfig, or none'),
    flag(
      '--serve-kubeconfig <file>',
      "the control cluster as serve reads it; /reconcile keeps the worker's (default: the same)",
    ),
    tokenDirFlag(),
    placeholderImageFlag(),
    countFlag('--concurrent-syncs', "this worker's parallel passes for each kind in each cluster", 50, 1),
    flag('--kube-api-qps <n>', 'requests a second to each API server (default: unlimited)').argParser((text) => {
      expect(Number(text) > 0, 'Give a number above 0.');
      return Number(text);
    }),
    countFlag('--kube-api-burst', 'requests that may exceed that rate at once', 30),
  ];
}

export interface ListenerValues {
  readonly address: string;
  readonly port?: number;
  readonly token?: string;
  readonly sinkToken?: string;
  readonly admissionPort?: number;
  readonly tlsCertFile?: string;
  readonly tlsPrivateKeyFile?: string;
  readonly reconcileUrl?: string;
  readonly sinkUrl?: string;
}

export const defaultServePort = 10258;

export function listenerFlags(): Option[] {
  return [
    flag('--address <ip>', 'the address to listen on; 0.0.0.0 includes IPv6')
      .default('0.0.0.0')
      .argParser((text) => {
        expect(isIP(text), 'Give an IP address.');
        return text;
      }),
    portFlag(
      '--port',
      `the HTTP port (default: ${defaultServePort} for serve and run; otherwise none, or one for health checks)`,
    ),
    flag('--token <token>', 'the bearer token that every route but the health checks needs'),
    flag('--sink-token <token>', 'a token for /admission, /watch, /cron and /placeholder alone, also as ROUTE/TOKEN'),
    portFlag('--admission-port', 'serve admission over TLS on this port too'),
    flag('--tls-cert-file <file>', "the admission port's certificate"),
    flag('--tls-private-key-file <file>', 'its key'),
    flag('--reconcile-url <url>', 'where to start a bounded run when there is work and no worker'),
    flag('--sink-url <url>', "the relay's destination: serve's URL"),
  ];
}

export interface LogValues {
  readonly logFormat?: 'json' | 'text';
  readonly logLevel?: 'debug' | 'info' | 'warn' | 'error';
  readonly v?: number;
}

export function logFlags(): Option[] {
  return [
    flag('--log-format <format>', '(default: text on a terminal, else json)').choices(['json', 'text']),
    flag('--log-level <level>', '(default: info)').choices(['debug', 'info', 'warn', 'error']),
    flag('-v, --v <n>', "upstream's verbosity; 4 and above mean debug").argParser((text) => {
      // Go programs also take `-v=4`.
      expect(/^=?\d+$/.test(text), 'Give a whole number.');
      return Number(text.replace('=', ''));
    }),
  ];
}
