# Lets kustomize put the generated ConfigMap's name into a Knative Service.
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - group: serving.knative.dev
        kind: Service
        path: spec/template/spec/containers/envFrom/configMapRef/name
