# Turns upstream's Deployment into the placeholder, each time that gardenlet writes it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: millwright
webhooks:
  - name: placeholder.millwright.machine.sapcloud.io
    admissionReviewVersions: [v1]
    # A write that went through unchanged would start upstream beside us.
    failurePolicy: Fail
    # The provider extension's webhook may add its sidecar after this one has run.
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 10
    sideEffects: None
    # The chart says where the hook is.
    clientConfig: {}
    namespaceSelector:
      matchLabels: { extensions.gardener.cloud/millwright: "true" }
    matchConditions:
      - name: upstreams-deployment
        expression: request.name == 'machine-controller-manager'
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments]
