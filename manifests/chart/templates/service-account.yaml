{{- $name := include "k8s-grace.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "k8s-grace.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "k8s-grace.clusterMetadata" . | nindent 2 }}
rules:
  # For the settings that a Namespace's annotations give.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- if eq .Values.certificates.source "self-managed" }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "k8s-grace.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
