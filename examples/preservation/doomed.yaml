# A worker that never joins. It fails after 10 seconds, is kept for two minutes, and is then replaced by one that
# fares no better. The sandbox does not apply this folder by itself: see docs/preservation.md.
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineClass
metadata:
  name: doomed
  namespace: default
provider: virtual
providerSpec:
  neverJoin: true
secretRef:
  name: example-cloud
  namespace: default
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: doomed
  namespace: default
spec:
  replicas: 1
  autoPreserveFailedMachineMax: 1
  selector:
    matchLabels:
      name: doomed
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        name: doomed
    spec:
      class:
        kind: MachineClass
        name: doomed
      creationTimeout: 10s
      machinePreserveTimeout: 2m
