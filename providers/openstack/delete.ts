/** First the server, then the ports and volumes that were made for it, whether or not it ever came to be. */
import { minute } from '../../kube/kinds/duration.ts';
import type { MachineIdentity, MachineRequest } from '../driver.ts';
import { DriverError, InProgress } from '../errors.ts';
import type { Progress } from '../shared/long-operation.ts';
import type { OpenStack } from './api.ts';
import { toServerError } from './errors.ts';
import { namedPorts } from './ports.ts';
import { faultOf, namedServers, recordedServer, type Server, stateOf } from './servers.ts';
import { namedVolumes, pollMs, type Volume } from './volumes.ts';

const busyVolumeStates = ['creating', 'downloading', 'detaching', 'deleting'];

export async function deleteServer(
  api: OpenStack,
  request: MachineRequest,
  progress: Progress,
  now: number,
): Promise<void> {
  const { machine } = request;
  const providerID = machine.spec?.providerID;
  const recorded = providerID ? await recordedServer(api, providerID, machine.metadata.namespace) : undefined;
  if (recorded === 'foreign') return;
  const named = recorded && recorded.status !== 'DELETED' ? [] : await namedServers(api, machine);
  const doomed = (providerID ? [recorded ?? []].flat() : named).filter(({ status }) => status !== 'DELETED');
  for (const server of doomed) {
    if (server.status === 'SOFT_DELETED') await api.purge(server.id);
    if (stateOf(server) === 'gone' && !hasStalled(server, now)) continue;
    // Nova accepts a deletion that it then fails to carry out. Asking again in silence would hide that for ever.
    if (server.status === 'ERROR' && stateOf(server) !== 'gone' && progress.step === 'server') {
      throw toServerError('delete the server', await faultOf(api, server));
    }
    await api.delete('server', server.id);
  }
  if (doomed.length > 0) throw new InProgress('OpenStack is deleting the server', 'server', pollMs);
  // This was a duplicate, and the other server has yet to take its port and volume.
  if (named.some(({ status }) => status === 'BUILD')) return;

  for (const { id, device_id } of await namedPorts(api, machine)) {
    if (!(await isAnyAlive(api, device_id ? [device_id] : []))) await api.delete('port', id);
  }
  let isPending = false;
  for (const { id, status, attachments = [] } of await volumesOf(api, machine)) {
    if (
      await isAnyAlive(
        api,
        attachments.map(({ server_id }) => server_id),
      )
    )
      continue;
    if (!busyVolumeStates.includes(status)) await api.delete('volume', id);
    isPending = true;
  }
  if (isPending) throw new InProgress('OpenStack is deleting the boot volume', 'volume', pollMs);
}

/** A deletion that was sent to a host as it died never ends. Asked again, Nova does without the host. */
function hasStalled({ status, updated = '' }: Server, now: number): boolean {
  return status !== 'SOFT_DELETED' && now > Date.parse(updated) + 2 * minute;
}

/** A class may have made volumes before it was edited. But where it makes none, Cinder's trouble holds nothing up. */
function volumesOf(api: OpenStack, machine: MachineIdentity): Promise<Volume[]> {
  return namedVolumes(api, machine).catch((error: unknown) => {
    if (api.essentials.makesVolumes || !(error instanceof DriverError)) throw error;
    return [];
  });
}

/** What another server holds stays: it is a duplicate's twin's, or somebody has attached it to save what is on it. */
async function isAnyAlive(api: OpenStack, serverIds: readonly string[]): Promise<boolean> {
  for (const id of serverIds) {
    const server = await api.get<Server>('server', id);
    if (server && server.status !== 'DELETED') return true;
  }
  return false;
}
