/** Stands in for the kubelet: runs the Deployments of a manifest as processes, each under its own service account. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';

/** The accounts and roles must have been applied. Gives each Deployment's process, with its `user`, by command. */
export async function startPods(sandbox, objects, flags = [], env = {}) {
  const deploymentOf = (command) =>
    objects.find(({ kind, metadata }) => kind === 'Deployment' && metadata.name === `millwright-${command}`);
  async function start(command) {
    const { metadata, spec } = deploymentOf(command);
    const account = spec.template.spec.serviceAccountName;
    const config = parse(readFileSync(sandbox.kubeconfig, 'utf8'));
    const { stdout } = await sandbox.kubectl(['create', 'token', account, `--namespace=${metadata.namespace}`]);
    config.users[0].user.token = stdout.trim();
    const kubeconfig = join(sandbox.dir, `${metadata.namespace}.${account}.kubeconfig`);
    writeFileSync(kubeconfig, stringify(config));
    const pod = await sandbox.start(command, [...flags, `--control-kubeconfig=${kubeconfig}`], env);
    return [command, { ...pod, user: `system:serviceaccount:${metadata.namespace}:${account}` }];
  }
  return Object.fromEntries(await Promise.all(['worker', 'serve', 'relay', 'run'].filter(deploymentOf).map(start)));
}
