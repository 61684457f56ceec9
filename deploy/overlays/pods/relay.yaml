apiVersion: apps/v1
kind: Deployment
metadata:
  name: millwright-relay
  namespace: millwright
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: relay }
  template:
    metadata:
      labels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: relay }
    spec:
      serviceAccountName: millwright-relay
      containers:
        - name: millwright
          args: [relay, --port=10258, --sink-url=http://millwright.millwright.svc:10258]
