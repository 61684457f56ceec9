# Registers Millwright where there is no gardener-operator. Apply it to the garden cluster.
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata:
  name: millwright
helm:
  ociRepository:
    ref: registry.example.com/charts/millwright:0.1.0
  values:
    image:
      repository: registry.example.com/millwright
---
apiVersion: core.gardener.cloud/v1beta1
kind: ControllerRegistration
metadata:
  name: millwright
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  deployment:
    deploymentRefs:
      - name: millwright
  resources:
    - kind: Extension
      type: millwright
      clusterCompatibility: [shoot]
      # To move every shoot. First disable the extension in those on a cloud that has no driver, or they fail.
      # autoEnable: [shoot]
