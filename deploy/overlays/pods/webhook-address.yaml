apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: millwright
  annotations:
    cert-manager.io/inject-ca-from: millwright/millwright
webhooks:
  - name: machines.millwright.machine.sapcloud.io
    clientConfig:
      service: { namespace: millwright, name: millwright, port: 443, path: /admission/sink-token }
