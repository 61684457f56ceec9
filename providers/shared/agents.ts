/** The connections that drivers use. None reads an answer of more than `largestAnswerBytes`. */
import { Agent, type buildConnector, type Dispatcher, Pool, ProxyAgent } from 'undici';
import { proxyFor } from '../../kube/client/proxy.ts';
import { second } from '../../kube/kinds/duration.ts';
import { DriverError } from '../errors.ts';

export const largestAnswerBytes = 16 * 2 ** 20;

/** The caller's signal is the deadline. */
const limits = { maxResponseSize: largestAnswerBytes, headersTimeout: 0 };
/** A signal does not end a request that has no connection yet, so the wait for a tunnel needs its own limit. */
const tunnelTimeoutMs = 10 * second;

export function createDirectAgent(tls: buildConnector.BuildOptions): Dispatcher {
  return new Agent({ connect: tls, ...limits });
}

/** Honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY for each origin. `tls` is for the cloud, and never for the proxy. */
export function createCloudAgent(tls: buildConnector.BuildOptions = {}): Dispatcher {
  return new Agent({
    factory(origin): Dispatcher {
      const proxy = proxyFor(new URL(origin), process.env);
      return proxy ? throughProxy(proxy, tls) : new Pool(origin, { connect: tls, ...limits });
    },
  });
}

/** For every cloud that needs no certificates of its own. */
export const publicAgent = createCloudAgent();

/** Runs `check` once a request has its connection, just before it is written. If that throws, nothing is sent. */
export function withLastCheck(agent: Dispatcher, check: (() => void) | undefined): Dispatcher {
  if (!check) return agent;
  return agent.compose((dispatch) => (options, handler) => {
    const start = handler.onRequestStart?.bind(handler);
    handler.onRequestStart = (controller, context): void => {
      check();
      start?.(controller, context);
    };
    return dispatch(options, handler);
  });
}

function throughProxy(uri: string, requestTls: buildConnector.BuildOptions): Dispatcher {
  if (!/^https?:/i.test(uri) || !URL.canParse(uri)) {
    // The value may hold a password, so it is not quoted.
    throw new DriverError('Unavailable', 'HTTPS_PROXY or HTTP_PROXY is not an http or https URL', { inDoubt: false });
  }
  return new ProxyAgent({
    uri,
    requestTls,
    // Many proxies open tunnels only to port 443, so plain HTTP is forwarded instead, as Go does it.
    proxyTunnel: false,
    factory: (origin, options) => new Pool(origin, { ...options, ...limits }),
    clientFactory: (origin, options) => new Pool(origin, { ...options, headersTimeout: tunnelTimeoutMs }),
  });
}
