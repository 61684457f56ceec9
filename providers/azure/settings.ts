import type { CloudServices } from '../descriptor.ts';

export const endpoints = {
  endpoint: "where Azure Resource Manager is, in place of the address of a class's cloud",
  'login-endpoint': "where Microsoft Entra ID is, in place of the address of a class's cloud",
};

/** Within the limits of Resource Manager, Compute, Network and Resource Graph for one principal and subscription. */
export const limits = {
  read: { perSecond: 25, burst: 250 },
  write: { perSecond: 8, burst: 200 },
  delete: { perSecond: 8, burst: 200 },
  network: { perSecond: 3, burst: 200 },
  query: { perSecond: 3, burst: 15 },
};

export const cloudHosts = {
  AzurePublic: { management: 'management.azure.com', login: 'login.microsoftonline.com' },
  AzureChina: { management: 'management.chinacloudapi.cn', login: 'login.partner.microsoftonline.cn' },
  AzureGovernment: { management: 'management.usgovcloudapi.net', login: 'login.microsoftonline.us' },
};

export type Endpoint = keyof typeof endpoints;
export type Action = keyof typeof limits;
export type CloudName = keyof typeof cloudHosts;
export type AzureServices = CloudServices<Endpoint, Action>;
