apiVersion: apps/v1
kind: Deployment
metadata:
  name: millwright-serve
  namespace: millwright
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: serve }
  template:
    metadata:
      labels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: serve }
    spec:
      serviceAccountName: millwright-serve
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: serve }
      containers:
        - name: millwright
          args:
            - serve
            - --port=10258
            - --admission-port=8443
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
          ports:
            - { name: admission, containerPort: 8443 }
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: millwright-tls }
---
apiVersion: v1
kind: Service
metadata:
  name: millwright
  namespace: millwright
  labels: { app.kubernetes.io/name: millwright }
spec:
  selector: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: serve }
  ports:
    - { name: http, port: 10258, targetPort: http }
    - { name: admission, port: 443, targetPort: admission }
