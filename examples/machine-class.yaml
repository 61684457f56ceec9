# A kind of VM on the sandbox's virtual cloud.
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineClass
metadata:
  name: example-small
  namespace: default
provider: virtual
providerSpec:
  # Slow enough to watch a machine go through Pending.
  joinDelay: 1s
secretRef:
  name: example-cloud
  namespace: default
nodeTemplate:
  instanceType: small
  region: local
  zone: local-a
  capacity:
    cpu: "2"
    gpu: "0"
    memory: 8Gi
