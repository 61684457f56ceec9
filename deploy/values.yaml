image:
  repository: millwright
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# The namespaces to serve. With none, a plain pool serves all of them, and the extension only the shoots that opt in.
namespaces: []

# Whether this cluster's own Nodes are the target of namespaces that have no millwright-target Secret.
ownNodes: false

# Be a Gardener extension. This is implied when gardenlet installs the chart, and adds its own values here.
gardener:
  enabled: false

# Any flag, by its name: {machine-health-timeout: 15m, provider: ["acme=https://acme.millwright.svc"]}.
settings: {}

# More sources of variables for the pods, such as a Secret with MILLWRIGHT_REDIS_URL.
envFrom: []

# The bearer token of the pages and /metrics. This and the other secrets below are made once if left empty.
token: ""

redis:
  # Otherwise give `url`, or MILLWRIGHT_REDIS_URL through `envFrom`.
  bundled: true
  url: ""
  password: ""
  image: redis:8-alpine
  # Keep it below the memory limit.
  maxMemory: 400mb
  resources:
    requests: { cpu: 20m, memory: 64Mi }
    limits: { memory: 512Mi }

webhook:
  # The last segment of the URLs that the API server calls: lower-case letters and digits.
  sinkToken: ""
  # PEM, all three or none. The certificate is for millwright.NAMESPACE.svc.
  ca: ""
  cert: ""
  key: ""

# For one cluster: `millwright run` in place of the three Deployments below. All its parts share the workers' account.
run:
  enabled: false
  replicas: 1
  # More workers that join it, with the resources of `worker`.
  workers: 0
  resources:
    requests: { cpu: 100m, memory: 192Mi }
    limits: { memory: 512Mi }

worker:
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 512Mi }
serve:
  replicas: 2
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 512Mi }
relay:
  replicas: 2
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 512Mi }

# The default is gardener-system-900 under gardenlet, and otherwise a class that the chart makes.
priorityClassName: ""
nodeSelector: {}
tolerations: []
