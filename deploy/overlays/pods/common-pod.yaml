# Merged into the three Deployments.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # A Service named millwright would otherwise set MILLWRIGHT_PORT, which is the variable of --port.
      enableServiceLinks: false
      priorityClassName: millwright
      containers:
        - name: millwright
          image: millwright
          envFrom:
            - configMapRef: { name: millwright }
            - secretRef: { name: millwright }
          ports:
            - { name: http, containerPort: 10258 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
