# Standing pods: webhooks, workers and the relay. The webhook's certificate comes from cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../admission
  - roles.yaml
  - accounts.yaml
  - serve.yaml
  - worker.yaml
  - relay.yaml
  - certificate.yaml
images:
  - name: millwright
    newName: millwright
    newTag: 0.1.0
patches:
  - path: common-pod.yaml
    target: { kind: Deployment, name: millwright-(serve|worker|relay) }
  - path: webhook-address.yaml
replacements:
  - source: { kind: ConfigMap, name: millwright, fieldPath: data.MILLWRIGHT_SINK_TOKEN }
    targets:
      - select: { kind: ValidatingWebhookConfiguration }
        fieldPaths: [webhooks.0.clientConfig.service.path]
        options: { delimiter: /, index: 2 }
  - source: { kind: ConfigMap, name: millwright, fieldPath: data.MILLWRIGHT_NAMESPACE }
    targets:
      - select: { kind: ValidatingWebhookConfiguration }
        fieldPaths: [webhooks.0.namespaceSelector.matchExpressions.0.values.0]
      - select: { kind: RoleBinding, name: millwright-serve }
        fieldPaths: [metadata.namespace]
      - select: { kind: RoleBinding, name: millwright-relay }
        fieldPaths: [metadata.namespace]
