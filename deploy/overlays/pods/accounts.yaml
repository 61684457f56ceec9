apiVersion: v1
kind: ServiceAccount
metadata:
  name: millwright-serve
  namespace: millwright
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: millwright-relay
  namespace: millwright
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: millwright-serve
  # Follows MILLWRIGHT_NAMESPACE in settings.env.
  namespace: default
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-serve }
subjects:
  - { kind: ServiceAccount, name: millwright-serve, namespace: millwright }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: millwright-relay
  # Follows MILLWRIGHT_NAMESPACE in settings.env.
  namespace: default
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-relay }
subjects:
  - { kind: ServiceAccount, name: millwright-relay, namespace: millwright }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: millwright-relay-namespaces
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-relay-namespaces }
subjects:
  - { kind: ServiceAccount, name: millwright-relay, namespace: millwright }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: millwright-relay-nodes
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-relay-nodes }
subjects:
  - { kind: ServiceAccount, name: millwright-relay, namespace: millwright }
