# Three workers, replaced one at a time when the template changes.
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: example
  namespace: default
spec:
  replicas: 3
  selector:
    matchLabels:
      name: example
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        name: example
    spec:
      class:
        kind: MachineClass
        name: example-small
      nodeTemplate:
        metadata:
          labels:
            pool: example
