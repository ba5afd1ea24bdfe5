{{/* The name of every object. It leaves room for a suffix within 63 characters. */}}
{{- define "k8s-grace.name" -}}
{{- $name := ternary .Release.Name (printf "%s-k8s-grace" .Release.Name) (contains "k8s-grace" .Release.Name) -}}
{{- /* A Service's name must start with a letter. */ -}}
{{- regexReplaceAll "^([0-9])" $name "r${1}" | replace "." "-" | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "k8s-grace.labels" -}}
app.kubernetes.io/name: k8s-grace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "k8s-grace.clusterMetadata" -}}
name: {{ include "k8s-grace.name" . }}
labels:
  {{- include "k8s-grace.labels" . | nindent 2 }}
{{- end }}

{{- define "k8s-grace.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "k8s-grace.clusterMetadata" . }}
{{- end }}

{{- define "k8s-grace.watcherName" -}}
{{ include "k8s-grace.name" . }}-watcher
{{- end }}

{{/* Not the webhook's, or its Service and its budget would select the watcher too. */}}
{{- define "k8s-grace.watcherLabels" -}}
app.kubernetes.io/name: k8s-grace-watcher
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "k8s-grace.watcherMetadata" -}}
namespace: {{ .Release.Namespace | quote }}
name: {{ include "k8s-grace.watcherName" . }}
labels:
  {{- include "k8s-grace.watcherLabels" . | nindent 2 }}
{{- end }}

{{/* What the values set in the spec of each of our Pods. */}}
{{- define "k8s-grace.podFields" -}}
{{- range $key, $value := dict "securityContext" .Values.podSecurityContext "priorityClassName" .Values.priorityClassName "imagePullSecrets" .Values.imagePullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity }}
{{- if $value }}
{{- dict $key $value | toYaml | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and an image's values. toJson, or the tag 20260101 would be 2.0260101e+07. */}}
{{- define "k8s-grace.image" -}}
{{- $version := (index . 0).Chart.AppVersion -}}
{{- with index . 1 -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $version | toJson | trimAll "\"" }}{{ end }}
{{- end }}
{{- end }}

{{- define "k8s-grace.host" -}}
{{ include "k8s-grace.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Each source has its own Secret, so that changing it never hands one's data to another. */}}
{{- define "k8s-grace.secret" -}}
{{- if eq .Values.certificates.source "secret" -}}
{{ required "certificates.source=secret needs certificates.secretName" .Values.certificates.secretName }}
{{- else if eq .Values.certificates.source "cert-manager" -}}
{{ include "k8s-grace.name" . }}-tls
{{- else -}}
{{ include "k8s-grace.name" . }}-certs
{{- end }}
{{- end }}

{{- define "k8s-grace.notOptedOut" -}}
{key: k8s-grace/inject, operator: NotIn, values: ["false", "False", "FALSE"]}
{{- end }}

{{- define "k8s-grace.configurationMetadata" -}}
{{ include "k8s-grace.clusterMetadata" . }}
annotations:
  {{- /* Or AKS adds to the selectors, and a server-side apply then conflicts with it. */}}
  admissions.enforcer/disabled: "true"
{{- if ne .Values.certificates.source "self-managed" }}
  k8s-grace/certificates-from: {{ .Values.certificates.source }}
  {{- if eq .Values.certificates.source "cert-manager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "k8s-grace.name" . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What both webhooks share. Takes the root and the route. */}}
{{- define "k8s-grace.webhook" -}}
{{- $route := index . 1 -}}
{{- with index . 0 -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: {{ .Values.timeoutSeconds }}
clientConfig:
  service:
    namespace: {{ .Release.Namespace | quote }}
    name: {{ include "k8s-grace.name" . }}
    path: {{ $route }}
  {{- /* Otherwise the field is left out, so that applying this again keeps what was put there. */}}
  {{- if eq .Values.certificates.source "secret" }}
  caBundle: {{ required "certificates.source=secret needs certificates.caBundle" .Values.certificates.caBundle | b64enc }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" "kube-public" "kube-node-lease" .Release.Namespace) (.Values.namespaces.exclude | default list) | uniq | toJson }}
    {{- /* AKS's own namespaces, which it would have left out. */}}
    - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    {{- if .Values.namespaces.optIn }}
    - {key: k8s-grace/inject, operator: In, values: ["true", "True", "TRUE"]}
    {{- else }}
    - {{ include "k8s-grace.notOptedOut" . }}
    {{- end }}
{{- end }}
{{- end }}
