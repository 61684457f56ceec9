# What the workers do in the cluster that the Nodes join.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-target
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, update, delete]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [update]
  # Draining.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: millwright-bootstrap-tokens
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
