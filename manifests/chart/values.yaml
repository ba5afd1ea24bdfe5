# docs/install.md explains each value.

# No image is published: build the Dockerfile, push it, and name it here.
image:
  repository: localhost/k8s-grace
  tag: ""  # the chart's appVersion
  digest: ""  # sha256:...; replaces the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What Pods get. Durations are 10, 10s or 1.5m.
delay: 10
drain: 15
margin: 5
minDelay: 5
maxGrace: 300
maxDelay: 120  # the longest delay that an agent works out by itself; 0 turns that off
agent: none  # or auto: for every Pod that takes traffic, unless it or its Namespace says otherwise
hook: auto  # or native, exec
proxies: null  # a list of container names, in place of the built-in one
kubeVersion: ""  # such as "1.29"; empty asks the cluster

# With no repository, no Pod gets an agent.
agents:
  image:
    repository: ""  # build agents/Dockerfile, push it, and name it here
    tag: ""  # the chart's appVersion
    digest: ""  # sha256:...; replaces the tag
  imagePullSecrets: []  # such as {name: registry}; each must exist in the Pod's own namespace

# Log and count what would change, and change nothing.
audit: false

namespaces:
  optIn: false  # true: only namespaces labelled k8s-grace/inject=true
  exclude: []  # beside kube-system, kube-public, kube-node-lease and the release's own

# The linter's findings, shown by kubectl apply.
validation:
  enabled: true
  denyOn: never  # or error, warning
  select: []
  ignore: []
  extraRules: []  # admission rules for custom workloads

timeoutSeconds: 3

certificates:
  source: self-managed  # or cert-manager, secret
  lifetime: 8760h
  caLifetime: 87600h
  issuerRef: {}  # cert-manager: an issuer of yours, in place of the chart's own CA
  secretName: ""  # secret: holds tls.crt and tls.key
  caBundle: ""  # secret: the PEM that signs them

# Runs `k8s-grace status --watch`, under a service account that may read every Pod.
watcher:
  enabled: false
  port: 9090
  extraResources: []  # custom owners of Pods, such as {apiGroup: example.com, resources: [shops]}
  resources: {}  # empty: requests of 50m and 128Mi, and a limit of 512Mi

monitoring:
  serviceMonitor: false
  alerts: false
  labels: {}  # what your Prometheus selects on

replicas: 2
port: 8443
resources:
  requests: {cpu: 100m, memory: 128Mi}
  # No CPU limit: a throttled webhook slows the creation of every Pod.
  limits: {memory: 512Mi}
# No user is named: the image has one, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
