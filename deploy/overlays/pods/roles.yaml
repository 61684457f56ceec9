# `serve` reads what its pages show. It sees no Secret and no Node, and writes nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-serve
rules:
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses, machinedeployments, machinesets, machines]
    verbs: [get, list]
  - apiGroups: [millwright.machine.sapcloud.io]
    resources: [machinedisruptionbudgets]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
# The relay only watches. The one Secret that it sees holds the kubeconfig with which it watches a target's Nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-relay
rules:
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses, machinedeployments, machinesets, machines]
    verbs: [list, watch]
  - apiGroups: [millwright.machine.sapcloud.io]
    resources: [machinedisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [millwright-target]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [machine-controller-manager, machine-controller]
    verbs: [list, watch]
---
# Watching even one Namespace takes a cluster-wide right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-relay-namespaces
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-relay-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
