/** Chooses a proxy from the environment as kubectl does. undici's own choice ignores the address ranges in NO_PROXY. */
import { BlockList, isIP } from 'node:net';

const loopback = ['localhost', '127.0.0.0/8', '::1'];

export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const proxy = variable(server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY').trim();
  const exceptions = [...loopback, ...variable('NO_PROXY').toLowerCase().split(',')];
  if (!proxy || exceptions.some((exception) => covers(exception.trim(), server))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function covers(exception: string, server: URL): boolean {
  const host = server.hostname.replace(/^\[|\]$/g, '');
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(exception) ?? [];
  if (port && port !== (server.port || (server.protocol === 'https:' ? '443' : '80'))) return false;
  const pattern = bracketed ?? plain ?? exception;
  if (pattern === '*') return true;
  if (isIP(host)) return isInRange(host, pattern);
  // With a leading dot, only subdomains.
  const domain = pattern.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : domain !== '' && `.${host}`.endsWith(`.${domain}`);
}

function isInRange(address: string, range: string): boolean {
  const [network = '', length] = range.split('/');
  const [family, bits] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const prefix = Number(length ?? bits);
  if (isIP(network) !== isIP(address) || !Number.isInteger(prefix) || prefix < 0 || prefix > bits) return false;
  const list = new BlockList();
  list.addSubnet(network, prefix, family);
  return list.check(address, family);
}
