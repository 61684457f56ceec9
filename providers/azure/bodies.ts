/** What a class asks for, as the bodies of Azure's requests. */
import { type Plan, parseUrn } from './images.ts';
import type { DataDiskSpec, ImageSpec, ProviderSpec } from './provider-spec.ts';
import { dataDiskOf, kinds, nicOf, osDiskOf } from './resources.ts';

export interface Order {
  readonly spec: ProviderSpec;
  readonly name: string;
  readonly tags: Record<string, string>;
  idOf(type: string, name: string, group?: string): string;
}

const zonesOf = ({ properties: { zone } }: ProviderSpec): string[] | undefined =>
  zone === undefined ? undefined : [String(zone)];

const byId = (id: string | undefined): object | undefined => (id ? { id } : undefined);

const galleryImage = (image: ImageSpec): object => ({
  communityGalleryImageId: image.communityGalleryImageID,
  sharedGalleryImageId: image.sharedGalleryImageID,
});

export function nicBody({ spec, name, tags, idOf }: Order): object {
  const { vnetName, subnetName, vnetResourceGroup } = spec.subnetInfo;
  const subnet = {
    id: idOf('Microsoft.Network/virtualNetworks', `${vnetName}/subnets/${subnetName}`, vnetResourceGroup),
  };
  return {
    location: spec.location,
    tags,
    properties: {
      nicType: 'Standard',
      enableIPForwarding: true,
      enableAcceleratedNetworking: spec.properties.networkProfile?.acceleratedNetworking,
      ipConfigurations: [{ name: nicOf(name).name, properties: { privateIPAllocationMethod: 'Dynamic', subnet } }],
    },
  };
}

/** A data disk that starts as a copy of an image. One that is named by a URN comes with its `id` looked up. */
export function diskBody({ spec, tags }: Order, disk: DataDiskSpec, image: ImageSpec): object {
  const source = image.id ? { imageReference: { id: image.id } } : { galleryImageReference: galleryImage(image) };
  return {
    location: spec.location,
    zones: zonesOf(spec),
    tags,
    sku: { name: disk.storageAccountType },
    properties: {
      osType: 'Linux',
      diskSizeGB: disk.diskSizeGB,
      creationData: { createOption: 'FromImage', ...source },
    },
  };
}

function storageProfile({ spec, name, idOf }: Order): object {
  const { imageReference: image, diskControllerType, osDisk, dataDisks } = spec.properties.storageProfile;
  return {
    imageReference: image.urn ? parseUrn(image.urn) : { id: image.id, ...galleryImage(image) },
    diskControllerType,
    osDisk: { ...osDisk, name: osDiskOf(name).name, deleteOption: 'Delete' },
    dataDisks: dataDisks.map((disk) => {
      const { lun, diskSizeGB, storageAccountType, caching = 'None', imageRef } = disk;
      const own = dataDiskOf(name, disk).name;
      return {
        name: own,
        lun,
        diskSizeGB,
        caching,
        createOption: imageRef ? 'Attach' : 'Empty',
        deleteOption: 'Delete',
        managedDisk: { storageAccountType, id: imageRef && idOf(kinds.disk.type, own) },
      };
    }),
  };
}

export function vmBody(order: Order, extras: { userData: Buffer; keyData: string; plan: Plan | undefined }): object {
  const { spec, name, tags, idOf } = order;
  const { hardwareProfile, identityID, securityProfile: security, diagnosticsProfile: diagnostics } = spec.properties;
  const { adminUsername, linuxConfiguration: linux } = spec.properties.osProfile;
  const reservation = spec.properties.capacityReservation?.capacityReservationGroupID;
  const uefi = security?.uefiSettings;
  const path = linux?.ssh?.publicKeys?.path ?? `/home/${adminUsername}/.ssh/authorized_keys`;
  const nic = { id: idOf(kinds.NIC.type, nicOf(name).name), properties: { primary: true, deleteOption: 'Delete' } };
  return {
    location: spec.location,
    zones: zonesOf(spec),
    tags,
    plan: extras.plan,
    identity: identityID && { type: 'UserAssigned', userAssignedIdentities: { [identityID]: {} } },
    properties: {
      hardwareProfile,
      storageProfile: storageProfile(order),
      networkProfile: { networkInterfaces: [nic] },
      osProfile: {
        computerName: name,
        adminUsername,
        customData: extras.userData.toString('base64'),
        linuxConfiguration: {
          disablePasswordAuthentication: linux?.disablePasswordAuthentication ?? true,
          ssh: { publicKeys: [{ path, keyData: extras.keyData }] },
        },
      },
      availabilitySet: byId(spec.properties.availabilitySetId),
      virtualMachineScaleSet: byId(spec.properties.scaleSetId),
      capacityReservation: reservation && { capacityReservationGroup: { id: reservation } },
      diagnosticsProfile: diagnostics && {
        bootDiagnostics: { enabled: diagnostics.enabled ?? false, storageUri: diagnostics.storageURI },
      },
      securityProfile: security && {
        securityType: security.securityType,
        uefiSettings: uefi && { secureBootEnabled: uefi.secureBootEnabled, vTpmEnabled: uefi.vtpmEnabled },
      },
    },
  };
}
