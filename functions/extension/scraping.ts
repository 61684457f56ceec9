/** Keeps the job `machine-controller-manager` in a shoot's Prometheus, whose absence is a critical alert. */
import type { KubeApi } from '../../kube/client/api.ts';
import { isUnserved } from '../../kube/client/errors.ts';
import { ScrapeConfigs } from '../../kube/kinds/gardener.ts';
import { Secrets } from '../../kube/kinds/resources.ts';
import { upstreamDeploymentName } from '../../kube/kinds/wire-keys.ts';
import { namespaceMetricsPath, namespaceMetricsToken } from '../../kube/rules/metrics-token.ts';
import { applyOwned, deleteOwned } from './owned.ts';
import type { Scope } from './scope.ts';

const secretName = 'millwright-metrics';
const configName = 'shoot-millwright';

export async function offerMetrics({ pass, options, namespace }: Scope): Promise<void> {
  if (!options.metrics) return;
  const { control } = pass.cluster;
  const { host, protocol } = new URL(options.metrics.url);
  const token = Buffer.from(namespaceMetricsToken(options.metrics.token, namespace)).toString('base64');
  await applyOwned(control, Secrets, { metadata: { namespace, name: secretName }, data: { token } });
  await applyOwned(control, ScrapeConfigs, {
    metadata: { namespace, name: configName, labels: { prometheus: 'shoot' } },
    spec: {
      scheme: protocol === 'https:' ? 'HTTPS' : 'HTTP',
      staticConfigs: [{ targets: [host] }],
      metricsPath: namespaceMetricsPath(namespace),
      authorization: { type: 'Bearer', credentials: { name: secretName, key: 'token' } },
      relabelings: [{ action: 'replace', targetLabel: 'job', replacement: upstreamDeploymentName }],
    },
  }).catch(unlessUnserved);
}

export async function withdrawMetrics(control: KubeApi, namespace: string): Promise<void> {
  await deleteOwned(control, ScrapeConfigs, { namespace, name: configName }).catch(unlessUnserved);
  await deleteOwned(control, Secrets, { namespace, name: secretName });
}

/** A cluster without the Prometheus operator has nobody to scrape us. */
function unlessUnserved(error: unknown): void {
  if (!isUnserved(error)) throw error;
}
