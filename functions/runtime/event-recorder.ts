import type { KubeApi } from '../../kube/client/api.ts';
import { minute } from '../../kube/kinds/duration.ts';
import type { NamespacedObject } from '../../kube/kinds/meta.ts';
import { Events } from '../../kube/kinds/resources.ts';
import { formatTime } from '../../kube/kinds/time.ts';
import { shortHash } from '../../kube/rules/digest.ts';
import { keyOf } from '../../kube/rules/key.ts';
import type { EventRecorder } from './pass.ts';
import type { Services } from './services.ts';

const repeatAfterMs = 30 * minute;
const perMinute = 5;
const longestMessage = 1024;

type Needs = Pick<Services, 'clock' | 'random' | 'notes' | 'history' | 'log'>;

/** Where upstream emits the same Event, alerts and `kubectl` filters know it by upstream's name for the source. */
function componentFor(kind: string, reason: string): string {
  if (kind === 'MachineDeployment' || /rozeMachineSet$/.test(reason)) return 'machine-controller-manager';
  return kind === 'MachineSet' ? 'machineset-controller' : 'millwright';
}

/** An object gets five Events a minute for each reason, and the same one only twice an hour. */
export function createEventRecorder(api: KubeApi, { clock, random, notes, history, log }: Needs): EventRecorder {
  const exhausted = new Set<string>();

  async function admits(topic: string, message: string): Promise<boolean> {
    if (exhausted.has(topic)) return false;
    const repeat = `${topic}/${shortHash(message)}`;
    if (await notes.get(repeat)) return false;
    for (let slot = 0; slot < perMinute; slot++) {
      if (await notes.claim(`${topic}/${slot}`, '1', minute)) return notes.claim(repeat, '1', repeatAfterMs);
    }
    exhausted.add(topic);
    return false;
  }

  const record =
    (type: 'Normal' | 'Warning') =>
    async (object: NamespacedObject, reason: string, text: string): Promise<void> => {
      const { apiVersion, kind } = object;
      const { namespace, name, uid } = object.metadata;
      const message = text.slice(0, longestMessage);
      try {
        if (!(await admits(`event/${uid}/${reason}`, message))) return;
        const at = clock.now();
        log.info({ object: keyOf(object), type, reason, text: message }, 'event');
        await history.add(keyOf(object), { at, text: `${reason}: ${message}` });
        await api.create(Events, {
          metadata: { namespace, name: `${name.slice(0, 200)}.${shortHash(`${at}/${random.fraction()}/${message}`)}` },
          involvedObject: { apiVersion, kind, namespace, name, uid },
          type,
          reason,
          message,
          source: { component: componentFor(kind, reason) },
          firstTimestamp: formatTime(at),
          lastTimestamp: formatTime(at),
          count: 1,
        });
      } catch (error) {
        log.warn({ reason, error: (error as Error).message }, 'could not record an Event');
      }
    };

  return { inform: record('Normal'), warn: record('Warning') };
}
