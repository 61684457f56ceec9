import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';

/** Runs kubectl and gives its output. `objects` are its standard input, for `--filename=-`. */
export type Kubectl = (args: readonly string[], objects?: readonly object[]) => Promise<string>;

export function kubectlFor(program: string, kubeconfig: string, signal?: AbortSignal): Kubectl {
  const common = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(dirname(kubeconfig), 'kubectl-cache')}`];
  return (args, objects) =>
    new Promise((resolve, reject) => {
      const child = execFile(program, [...common, ...args], { signal, killSignal: 'SIGKILL' }, (error, out, err) => {
        if (error) reject(new Error(`kubectl ${args.join(' ')}: ${err.trim() || error.message}`, { cause: error }));
        else resolve(out);
      });
      // If kubectl ends without reading, its own message says why.
      child.stdin?.on('error', () => {});
      child.stdin?.end(objects && JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }));
    });
}
