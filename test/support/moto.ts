import {
  CreateSecurityGroupCommand,
  CreateSubnetCommand,
  CreateVpcCommand,
  DescribeImagesCommand,
  EC2Client,
} from '@aws-sdk/client-ec2';
import { answers, loopback } from '../../sandbox/loopback.ts';
import { freePort } from '../../sandbox/ports.ts';
import { findPrograms } from '../../sandbox/programs.ts';
import { workspace } from './processes.ts';

/** An EC2 emulator on loopback, with the network, image and instance profile that a launch needs. */
export async function startMoto(t, { region, instanceProfile }) {
  const { moto_server: program } = await findPrograms({ moto_server: 'moto' });
  const port = await freePort();
  const url = `http://${loopback}:${port}`;
  const { children } = workspace(t);
  const child = children.start('moto', {
    program,
    args: ['--host', loopback, '--port', String(port)],
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  });
  await children.ready(child, () => answers(`${url}/moto-api/`));

  const ec2 = new EC2Client({ region, endpoint: url, credentials: { accessKeyId: 'test', secretAccessKey: 'test' } });
  t.teardown(() => ec2.destroy());
  const { VpcId } = (await ec2.send(new CreateVpcCommand({ CidrBlock: '10.0.0.0/16' }))).Vpc;
  const { Subnet } = await ec2.send(new CreateSubnetCommand({ VpcId, CidrBlock: '10.0.0.0/20' }));
  const group = await ec2.send(new CreateSecurityGroupCommand({ VpcId, GroupName: 'nodes', Description: 'nodes' }));
  const [image] = (await ec2.send(new DescribeImagesCommand({ ImageIds: ['ami-03cf127a'] }))).Images;
  // moto picks the service by the signature's scope and verifies nothing, which spares us the IAM SDK.
  await fetch(url, {
    method: 'POST',
    headers: { authorization: `AWS4-HMAC-SHA256 Credential=test/20260101/${region}/iam/aws4_request` },
    body: new URLSearchParams({ Action: 'CreateInstanceProfile', InstanceProfileName: instanceProfile }),
  });
  return { url, ec2, image, subnetID: Subnet.SubnetId, securityGroupID: group.GroupId };
}
