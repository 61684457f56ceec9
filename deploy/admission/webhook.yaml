apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: millwright
webhooks:
  - name: machines.millwright.machine.sapcloud.io
    admissionReviewVersions: [v1]
    # An outage must not block writes: workers validate too, and the poll finds what the hook missed.
    failurePolicy: Ignore
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    # An overlay says where the hook is.
    clientConfig: {}
    # A `serve` that hangs must not delay writes elsewhere. An overlay says which namespaces are served.
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: In, values: [default] }
    matchConditions:
      - name: not-our-own-write
        expression: request.userInfo.username != 'system:serviceaccount:millwright:millwright'
    rules:
      - apiGroups: [machine.sapcloud.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE, DELETE]
        resources:
          - machineclasses
          - machinedeployments
          - machinedeployments/scale
          - machinedeployments/status
          - machinesets
          - machinesets/scale
          - machinesets/status
          - machines
          - machines/status
      - apiGroups: [millwright.machine.sapcloud.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [machinedisruptionbudgets]
