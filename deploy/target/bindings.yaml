apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: millwright-target
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: millwright-target }
subjects:
  - { kind: ServiceAccount, name: millwright, namespace: millwright }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: millwright-bootstrap-tokens
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: millwright-bootstrap-tokens }
subjects:
  - { kind: ServiceAccount, name: millwright, namespace: millwright }
