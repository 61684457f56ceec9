# One pool for many clusters: every namespace is served, each with the target that its own Secret names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../pods
patches:
  - target: { kind: ConfigMap, name: millwright }
    patch: |
      - { op: remove, path: /data/MILLWRIGHT_NAMESPACE }
      - { op: add, path: /data/MILLWRIGHT_ALL_NAMESPACES, value: "true" }
  - target: { kind: RoleBinding, name: millwright-(control|serve|relay) }
    options: { allowKindChange: true }
    patch: |
      - { op: replace, path: /kind, value: ClusterRoleBinding }
      - { op: remove, path: /metadata/namespace }
  - target: { kind: ValidatingWebhookConfiguration }
    patch: |
      - { op: remove, path: /webhooks/0/namespaceSelector }
  # This cluster's own Nodes are no namespace's target, so the pool gets no rights over them.
  - target: { name: millwright-(target|bootstrap-tokens|relay-nodes) }
    patch: |
      $patch: delete
      kind: any
      metadata: { name: any }
replicas:
  - { name: millwright-relay, count: 2 }
