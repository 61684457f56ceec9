# The ApiServerSource's adapter only reads: Nodes and Namespaces, and the rest in the served namespace alone.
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
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: millwright-events
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-events }
subjects:
  - { kind: ServiceAccount, name: millwright-events, namespace: millwright }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-events-objects
rules:
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses, machinedeployments, machinesets, machines]
    verbs: [get, list, watch]
  - apiGroups: [millwright.machine.sapcloud.io]
    resources: [machinedisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: millwright-events
  # Follows MILLWRIGHT_NAMESPACE in settings.env.
  namespace: default
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-events-objects }
subjects:
  - { kind: ServiceAccount, name: millwright-events, namespace: millwright }
