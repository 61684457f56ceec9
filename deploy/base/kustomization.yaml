# What every host needs. The CRDs are left out on purpose: deleting them would delete every machine.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - control-role.yaml
  - priority.yaml
  - redis.yaml
  - ../target
configMapGenerator:
  - name: millwright
    namespace: millwright
    envs: [settings.env]
replacements:
  - source: { kind: ConfigMap, name: millwright, fieldPath: data.MILLWRIGHT_NAMESPACE }
    targets:
      - select: { kind: RoleBinding, name: millwright-control }
        fieldPaths: [metadata.namespace]
