# Made from the chart by manifests/generate. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: k8s-grace
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "k8s-grace"
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
spec:
  maxUnavailable: 1
  # Replicas that cannot become ready must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: k8s-grace
      app.kubernetes.io/instance: "k8s-grace"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "k8s-grace"
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
---
# The webhook fills this in. It is made here because the right to create cannot be limited by name.
apiVersion: v1
kind: Secret
metadata:
  namespace: "k8s-grace"
  name: k8s-grace-certs
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
rules:
  # For the settings that a Namespace's annotations give.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [k8s-grace]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: k8s-grace}
subjects:
  - {kind: ServiceAccount, namespace: "k8s-grace", name: k8s-grace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "k8s-grace"
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [k8s-grace-certs]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "k8s-grace"
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: k8s-grace}
subjects:
  - {kind: ServiceAccount, namespace: "k8s-grace", name: k8s-grace}
---
apiVersion: v1
kind: Service
metadata:
  namespace: "k8s-grace"
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
spec:
  selector:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "k8s-grace"
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: k8s-grace
      app.kubernetes.io/instance: "k8s-grace"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: k8s-grace
        app.kubernetes.io/name: k8s-grace
      annotations:
        k8s-grace/self-draining: "true"
    spec:
      serviceAccountName: k8s-grace
      enableServiceLinks: false
      # After SIGTERM the webhook serves for 10 s, and then has 15 s to finish.
      terminationGracePeriodSeconds: 30
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: k8s-grace
              app.kubernetes.io/instance: "k8s-grace"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: k8s-grace
              app.kubernetes.io/instance: "k8s-grace"
      containers:
        - name: webhook
          image: "localhost/k8s-grace:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --host=*
            - --port=8443
            - --namespace=$(POD_NAMESPACE)
            - --cert-secret=k8s-grace-certs
            - --webhook-configuration=k8s-grace
            - --cert-lifetime=8760h
            - --ca-lifetime=87600h
            - --delay=10
            - --drain=15
            - --margin=5
            - --min-delay=5
            - --max-grace=300
            - --hook=auto
            - --max-delay=120
            - --agent=none
            - --deny-on=never
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz/live, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /healthz/ready, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz/live, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Python loads a key only from a file. In memory, it never reaches the node's disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.k8s-grace.internal
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: "k8s-grace"
        name: k8s-grace
        path: /mutate
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","kube-public","kube-node-lease","k8s-grace"]
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
        - {key: k8s-grace/inject, operator: NotIn, values: ["false", "False", "FALSE"]}
    objectSelector:
      matchExpressions:
        - {key: k8s-grace/inject, operator: NotIn, values: ["false", "False", "FALSE"]}
    # To see sidecars that later webhooks add.
    reinvocationPolicy: IfNeeded
    # A Pod's hooks and grace period cannot change once it exists.
    rules:
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        scope: Namespaced
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: k8s-grace
  labels:
    app.kubernetes.io/name: k8s-grace
    app.kubernetes.io/instance: "k8s-grace"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: workloads.k8s-grace.internal
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: "k8s-grace"
        name: k8s-grace
        path: /validate
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","kube-public","kube-node-lease","k8s-grace"]
        - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
        - {key: k8s-grace/inject, operator: NotIn, values: ["false", "False", "FALSE"]}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets, replicasets]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        scope: Namespaced
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [replicationcontrollers]
        scope: Namespaced
