/** What a stretch of work costs: requests from the audit log, and each process's CPU and peak memory. */
import { createReadStream, statSync } from 'node:fs';
import { createInterface } from 'node:readline';
import pidusage from 'pidusage';

const sampleMs = 250;
const writeVerbs = ['create', 'update', 'patch', 'delete'];
const gapOf = { 'list machinedeployments 200': 'longestPollGap', 'list nodes 200': 'longestTargetGap' };

/** Starts counting, and gives the function that stops and reports. */
export async function startCounting(sandbox) {
  const { workers, ...others } = sandbox.pids;
  const pids = { ...others, ...Object.fromEntries(workers.map((pid, index) => [`worker${index + 1}`, pid])) };
  const byProcess = (figure) => Object.fromEntries(Object.entries(pids).map(([name, pid]) => [name, figure(pid)]));
  const peaks = {};
  async function sample() {
    const usage = await pidusage(Object.values(pids));
    for (const { pid, memory } of Object.values(usage)) peaks[pid] = Math.max(peaks[pid] ?? 0, memory);
    return usage;
  }

  const start = statSync(sandbox.auditLog).size;
  const first = await sample();
  const sampler = setInterval(() => sample().catch(() => {}), sampleMs).unref();
  return async () => {
    clearInterval(sampler);
    const last = await sample();
    return {
      ...(await countRequests(sandbox.auditLog, start)),
      cpuSeconds: byProcess((pid) => (last[pid].ctime - first[pid].ctime) / 1000),
      peakMegabytes: byProcess((pid) => Math.round(peaks[pid] / 1e6)),
    };
  };
}

async function countRequests(auditLog, start) {
  const counts = { requests: 0, writes: 0, machinesMade: 0, byRequest: {}, longestPollGap: 0, longestTargetGap: 0 };
  const listedAt = new Map();
  for await (const line of createInterface({ input: createReadStream(auditLog, { start }) })) {
    if (!line.includes('"username":"millwright') || !line.startsWith('{') || !line.endsWith('}')) continue;
    const { verb, objectRef, responseStatus, stage, requestReceivedTimestamp, requestURI } = JSON.parse(line);
    if (stage !== 'ResponseComplete') continue;
    const request = [verb, objectRef?.resource, objectRef?.subresource, responseStatus.code].filter(Boolean).join(' ');
    counts.requests++;
    counts.byRequest[request] = (counts.byRequest[request] ?? 0) + 1;
    if (writeVerbs.includes(verb)) counts.writes++;
    if (request === 'create machines 201') counts.machinesMade++;
    // Only the poll lists the deployments of all namespaces, and a target's Nodes are told apart by their selector.
    const gap = gapOf[request];
    if (!gap || objectRef.namespace || requestURI.includes('continue=')) continue;
    const at = Date.parse(requestReceivedTimestamp) / 1000;
    counts[gap] = Math.max(counts[gap], at - (listedAt.get(requestURI) ?? at));
    listedAt.set(requestURI, at);
  }
  return counts;
}
