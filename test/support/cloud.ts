/** The virtual cloud's routes for tests. */
export function cloudAt(url) {
  async function call(method, path, body) {
    const json = body && { headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
    const response = await fetch(url + path, { method, ...json });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path} answered ${response.status}: ${text}`);
    return text ? JSON.parse(text) : undefined;
  }
  const vms = async (namespace) => (await call('GET', '/vms')).filter((vm) => !namespace || vm.namespace === namespace);

  return {
    url,
    /** Every VM ever made: `{providerID, namespace, machine, nodeName, createdAt, deletedAt}`. */
    vms,
    liveVms: async (namespace) => (await vms(namespace)).filter((vm) => !vm.deletedAt),
    /** A VM made by someone else: `{providerID, namespace, machine}`. */
    addVm: (vm) => call('POST', '/vms', vm),
    /** Lets the Node of a VM with `neverJoin` register after all. */
    joinNode: (name) => call('POST', `/nodes/${name}/join`),
    /** `action` is `stop`, `start` or `terminate`. The Node's `Ready` follows. */
    changeVm: (action, providerID, options = {}) => call('POST', `/vms/${action}`, { providerID, ...options }),
    call,
    setNodeReady: (name, ready) => call('PUT', `/nodes/${name}/health`, { ready }),
  };
}
