# The ApiServerSource's adapter only reads.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: millwright-events
  namespace: millwright
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-events
rules:
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses, machinedeployments, machinesets, machines]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: millwright-events
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-events }
subjects:
  - { kind: ServiceAccount, name: millwright-events, namespace: millwright }
