/** As in Go, `0.0.0.0` means every address. Given no host, Node listens on both IPv6 and IPv4, or on the one there is. */
export function listenOptions(address: string, port: number): { host: string; port: number } {
  return { host: address === '0.0.0.0' ? '' : address, port };
}
