apiVersion: v1
kind: Namespace
metadata:
  name: millwright
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: millwright
  namespace: millwright
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: millwright-control
  # Follows MILLWRIGHT_NAMESPACE in settings.env.
  namespace: default
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-control }
subjects:
  - { kind: ServiceAccount, name: millwright, namespace: millwright }
