import { isIPv4 } from 'node:net';

function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '[::1]' || (isIPv4(host) && host.startsWith('127.'));
}

/** Parses the address of something that is sent credentials and user data. Throws if they would travel in the clear. */
export function parseEndpoint(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') throw new Error('expected an http or https URL');
  if (url.username || url.password || url.search || url.hash) {
    throw new Error('the URL may have no user, password, query or fragment');
  }
  if (url.protocol === 'http:' && !isLoopback(url.hostname)) {
    throw new Error(`credentials are sent to ${url.hostname}, so it needs https; plain http is for loopback only`);
  }
  return url;
}
