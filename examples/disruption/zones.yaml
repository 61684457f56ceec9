# Three zones of one workload, which a budget lets roll only one after another. It uses the class of the first example.
# The sandbox does not apply this folder by itself: see docs/disruption.md.
apiVersion: millwright.machine.sapcloud.io/v1alpha1
kind: MachineDisruptionBudget
metadata:
  name: shop
  namespace: default
spec:
  selector:
    matchLabels:
      workload: shop
  maxDisrupted: 1
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: shop-a
  namespace: default
spec:
  replicas: 2
  selector:
    matchLabels: { name: shop-a }
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { name: shop-a, workload: shop }
    spec:
      class: { kind: MachineClass, name: example-small }
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: shop-b
  namespace: default
spec:
  replicas: 2
  selector:
    matchLabels: { name: shop-b }
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { name: shop-b, workload: shop }
    spec:
      class: { kind: MachineClass, name: example-small }
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: shop-c
  namespace: default
spec:
  replicas: 2
  selector:
    matchLabels: { name: shop-c }
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { name: shop-c, workload: shop }
    spec:
      class: { kind: MachineClass, name: example-small }
