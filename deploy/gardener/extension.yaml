# Registers Millwright with gardener-operator. Apply it to the garden's runtime cluster.
apiVersion: operator.gardener.cloud/v1alpha1
kind: Extension
metadata:
  name: millwright
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  resources:
    - kind: Extension
      type: millwright
      clusterCompatibility: [shoot]
      # To move every shoot. First disable the extension in those on a cloud that has no driver, or they fail.
      # autoEnable: [shoot]
  deployment:
    extension:
      helm:
        ociRepository:
          ref: registry.example.com/charts/millwright:0.1.0
      values:
        image:
          repository: registry.example.com/millwright
