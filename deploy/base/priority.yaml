# What replaces Nodes must not be the first thing that a full cluster evicts. This is the highest value that is not
# reserved. Some platforms, such as GKE, refuse system-cluster-critical outside kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: millwright
value: 1000000000
