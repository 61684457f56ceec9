/** A create call that has begun cannot be called off, and upstream would make a second VM if it did not see the first. */
import { secretNamesOf } from '../../functions/runtime/cloud/class-secrets.ts';
import type { KubeApi } from '../../kube/client/api.ts';
import { minute, second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { MachineClasses, Machines, Secrets } from '../../kube/kinds/resources.ts';
import { attemptOf, doubtUntil, hasOpenAttempt } from '../../kube/rules/create-attempt.ts';
import type { Traits } from '../../providers/driver.ts';
import { createDrivers, type ProviderOptions } from '../../providers/registry.ts';
import { servicesWithoutRedis } from '../services.ts';

/** For a provider that cannot be asked from here. */
const cautious: Traits = { idempotentCreate: false, callDeadlineMs: minute, readLagMs: 5 * minute };
const askMs = 5 * second;

/** The time after which every VM that we have asked for either exists and can be seen, or never will. */
export async function createsSettleAt(
  control: KubeApi,
  namespace: string,
  providers: ProviderOptions,
): Promise<number> {
  const drivers = createDrivers({ ...providers, meter: servicesWithoutRedis().meter });

  async function traitsOf(name: string): Promise<Traits | undefined> {
    const machineClass = await control.get(MachineClasses, { namespace, name });
    if (!machineClass) return undefined;
    const secrets = await Promise.all(
      secretNamesOf(machineClass).map((name) => control.get(Secrets, { namespace, name })),
    );
    const entries = secrets.flatMap((each) => Object.entries(each?.data ?? {}));
    const secret = Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, 'base64')]));
    const driver = await drivers(machineClass.provider ?? '');
    return driver?.traits({ machineClass, secret, signal: AbortSignal.timeout(askMs) });
  }

  const open = (await control.list(Machines, { namespace })).filter(hasOpenAttempt);
  const classOf = ({ spec }: Machine): string => spec?.class?.name ?? '';
  const traits = new Map<string, Traits | undefined>();
  for (const name of new Set(open.map(classOf))) traits.set(name, await traitsOf(name).catch(() => undefined));
  return Math.max(
    0,
    ...open.map((machine) => doubtUntil(attemptOf(machine), traits.get(classOf(machine)) ?? cautious)),
  );
}
