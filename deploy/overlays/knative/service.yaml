apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: millwright
  namespace: millwright
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      # Redis admits only pods with this label.
      labels: { app.kubernetes.io/name: millwright }
      annotations:
        autoscaling.knative.dev/min-scale: "0"
        autoscaling.knative.dev/max-scale: "10"
        # With the default of a minute, each ping would arrive before the last one was forgotten.
        autoscaling.knative.dev/window: 10s
    spec:
      # The workers' account, since this `serve` also reconciles.
      serviceAccountName: millwright
      # The Service's own name would otherwise set MILLWRIGHT_PORT, which is the variable of --port.
      enableServiceLinks: false
      # Longer than a run of /reconcile.
      timeoutSeconds: 300
      containers:
        - name: millwright
          image: millwright
          args:
            - serve
            - --port=8080
            # Knative keeps a pod only while a request is open, so the work is asked for through the front door.
            - --reconcile-url=http://millwright.millwright.svc.cluster.local/reconcile?seconds=240
          envFrom:
            - configMapRef: { name: millwright }
            - secretRef: { name: millwright }
          ports:
            - containerPort: 8080
          readinessProbe:
            httpGet: { path: /healthz }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
