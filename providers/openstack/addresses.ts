/** A tenant's Secret and its Keystone choose where we connect. They may not choose the worker's metadata service. */
import { lookup as systemLookup } from 'node:dns';
import { BlockList, isIP, isIPv6, type LookupFunction } from 'node:net';
import { DriverError } from '../errors.ts';

const metadataServices = new BlockList();
metadataServices.addSubnet('169.254.0.0', 16);
metadataServices.addSubnet('fe80::', 10, 'ipv6');
// Those that are not link-local: Azure's, Alibaba's, AWS's and Google's.
metadataServices.addAddress('168.63.129.16');
metadataServices.addAddress('100.100.100.200');
metadataServices.addSubnet('fd00:ec2::', 32, 'ipv6');
metadataServices.addAddress('fd20:ce::254', 'ipv6');

const isRefused = (address: string): boolean => metadataServices.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
const refusal = 'is a link-local or metadata address';

/** Gives the address without its last slash. `what` names it in errors, since it may be a Secret's value. */
export function parseServiceUrl(what: string, text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const refuse = (problem: string): DriverError => new DriverError('InvalidArgument', `${what} ${problem}`);
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') throw refuse('is not an http or https URL');
  if (url.username || url.password || url.search || url.hash) throw refuse('may have no user, query or fragment');
  const host = url.hostname.replace(/^\[|\]$/g, '');
  if (isIP(host) && isRefused(host)) throw refuse(refusal);
  return url.origin + url.pathname.replace(/\/$/, '');
}

/**
 * Checks what a name stands for as the connection is made, so that the answer cannot change in between. A proxy resolves
 * the names that it is given by itself, so there this check is the proxy's to make.
 */
export function guardedLookup(lookup: LookupFunction = systemLookup as LookupFunction): LookupFunction {
  return (hostname, options, callback) =>
    lookup(hostname, options, (error, found, family) => {
      const addresses = error ? [] : typeof found === 'string' ? [found] : found.map(({ address }) => address);
      if (!addresses.some(isRefused)) return callback(error, found, family);
      callback(Object.assign(new Error(`${hostname} ${refusal}`), { code: 'ENOTFOUND' }), []);
    });
}
