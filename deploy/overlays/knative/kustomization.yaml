# No standing Millwright pod: events and a ping each minute start one, and it works the queues inside a request.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - service.yaml
  - sources.yaml
  - sources-account.yaml
configurations:
  - name-references.yaml
images:
  - name: millwright
    newName: millwright
    newTag: 0.1.0
replacements:
  - source: { kind: ConfigMap, name: millwright, fieldPath: data.MILLWRIGHT_SINK_TOKEN }
    targets:
      - select: { group: sources.knative.dev }
        fieldPaths: [spec.sink.uri]
        options: { delimiter: /, index: 2 }
  - source: { kind: ConfigMap, name: millwright, fieldPath: data.MILLWRIGHT_NAMESPACE }
    targets:
      - select: { kind: ApiServerSource }
        fieldPaths: [spec.namespaceSelector.matchExpressions.0.values.0]
      - select: { kind: RoleBinding, name: millwright-events }
        fieldPaths: [metadata.namespace]
