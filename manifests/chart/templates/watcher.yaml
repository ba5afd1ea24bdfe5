{{- /* With --reuse-values, a release from before the watcher has no such key. */}}
{{- if (.Values.watcher).enabled }}
{{- $name := include "k8s-grace.watcherName" . }}
{{- $port := .Values.watcher.port | default 9090 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "k8s-grace.watcherMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "k8s-grace.watcherLabels" . | nindent 4 }}
rules:
  {{- $read := .Files.Get "watcher-reads.yaml" | fromYamlArray }}
  {{- range concat $read (.Values.watcher.extraResources | default list) }}
  - apiGroups: [{{ .apiGroup | quote }}]
    resources: {{ toJson .resources }}
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "k8s-grace.watcherLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "k8s-grace.watcherMetadata" . | nindent 2 }}
spec:
  selector:
    {{- include "k8s-grace.watcherLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $port }}, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "k8s-grace.watcherMetadata" . | nindent 2 }}
spec:
  # Two at once would each count every Pod.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "k8s-grace.watcherLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "k8s-grace.watcherLabels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- include "k8s-grace.podFields" . }}
      containers:
        - name: watcher
          image: {{ include "k8s-grace.image" (list . .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [k8s-grace, status]
          args: [--watch, --all-namespaces, --json, --metrics-host=*, --metrics-port={{ $port }}]
          ports:
            - {name: metrics, containerPort: {{ $port }}}
          readinessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 2
          resources:
            {{- with .Values.watcher.resources }}
            {{- toYaml . | nindent 12 }}
            {{- else }}
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
