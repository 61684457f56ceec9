/** The journeys that must work on every host, with every event source and on either set of CRDs. */
import { Secrets } from '../../kube/kinds/resources.ts';
import { until } from './until.ts';

export async function scaleUpAndDown(t, sandbox, given) {
  const ns = given ?? (await sandbox.namespace());
  const name = `pool-of-${ns.name}`;
  const earlier = (await ns.vms()).length;
  const made = async () => (await ns.vms()).slice(earlier);
  await ns.createDeployment(name, { spec: { replicas: 0 } });
  const scale = async (replicas) => {
    const result = await sandbox.kubectl(['-n', ns.name, 'scale', 'mcd', name, `--replicas=${replicas}`]);
    t.match(result, { code: 0 }, `kubectl scale to ${replicas}`);
  };

  await scale(5);
  const machines = await ns.untilRunning(5);
  t.same(
    machines.map(({ spec }) => spec.providerID).sort(),
    (await made()).map(({ providerID }) => providerID).sort(),
    'each machine has one VM, and no other was made',
  );
  const status = () => sandbox.kubectl(['-n', ns.name, 'get', 'mcd', name, '-o=jsonpath={.status.availableReplicas}']);
  await until('the deployment reports five available', status, ({ stdout }) => stdout === '5', { every: 500 });

  await scale(0);
  await ns.untilNothingLeft();
  t.equal((await made()).length, 5, 'scaling down made no VM');
}

export async function replaceUnhealthy(t, sandbox) {
  const ns = await sandbox.namespace();
  await ns.createDeployment(`pair-of-${ns.name}`, {
    spec: { replicas: 2, template: { spec: { healthTimeout: '1s' } } },
  });
  const [sick, healthy] = await ns.untilRunning(2);

  await sandbox.cloud.setNodeReady(sick.metadata.labels.node, false);
  await until(
    'the sick machine is gone',
    () => ns.machine(sick.metadata.name),
    (machine) => !machine,
  );
  const names = (await ns.untilRunning(2)).map(({ metadata }) => metadata.name);
  t.ok(names.includes(healthy.metadata.name), 'the healthy machine stays');
  t.same((await ns.liveVms()).map(({ machine }) => machine).sort(), names.sort(), 'the sick VM is deleted');
  t.equal((await ns.vms()).length, 3, 'one VM was made to replace it');
}

export async function bootstrapTokens({ kube }) {
  return kube.list(Secrets, { namespace: 'kube-system', fieldSelector: 'type=bootstrap.kubernetes.io/token' });
}

/** What the API server refused the controller for lack of a role. */
export function forbiddenRequests(sandbox, user) {
  const refused = sandbox
    .audit(user)
    .filter(({ annotations }) => annotations?.['authorization.k8s.io/decision'] === 'forbid');
  return [...new Set(refused.map(({ verb, requestURI }) => `${verb} ${requestURI}`))];
}
