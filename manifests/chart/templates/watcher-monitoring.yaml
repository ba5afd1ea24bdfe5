{{- $name := include "k8s-grace.watcherName" . -}}
{{- if and (.Values.watcher).enabled .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "k8s-grace.watcherMetadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "k8s-grace.watcherLabels" . | nindent 6 }}
  endpoints:
    # Or the watcher's own namespace would replace each workload's.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if and (.Values.watcher).enabled .Values.monitoring.alerts }}
{{- $job := printf "job=%q" $name }}
{{- $by := "(namespace, kind, workload)" }}
{{- $workload := "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.workload }}" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "k8s-grace.watcherMetadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: k8s-grace-watcher
      rules:
        - alert: K8sGraceWatcherDown
          expr: absent(k8s_grace_watch_up{ {{- $job }}, resource="pods"} == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The k8s-grace watcher does not see Pods, so its other alerts cannot fire.
        - alert: K8sGracePodsUnprotected
          expr: >-
            max by {{ $by }} (k8s_grace_pods{ {{- $job -}} }
            - k8s_grace_protected_pods{ {{- $job -}} } - k8s_grace_opted_out_pods{ {{- $job -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Pods of {{ $workload }} may lose requests when they stop. k8s-grace status says why.
        {{- range list (list "K8sGracePodKilled" "killed" "got SIGKILL at the end of its grace period") (list "K8sGraceHookFailed" "hook-failed" "stopped after its preStop hook failed") (list "K8sGraceDrainRanOut" "drain-ran-out" "stopped with requests still in flight") (list "K8sGraceNoAgent" "no-agent" "stopped with a sleep alone, since its agent did not answer") }}
        - alert: {{ index . 0 }}
          # Only a workload that takes traffic has k8s_grace_pods.
          expr: >-
            sum by {{ $by }} (increase(k8s_grace_pod_stops_total{ {{- $job }}, outcome="{{ index . 1 }}"}[15m])) > 0
            and on {{ $by }} max_over_time(k8s_grace_pods{ {{- $job -}} }[15m])
          labels: {severity: warning}
          annotations:
            summary: A Pod of {{ $workload }} {{ index . 2 }}.
        {{- end }}
{{- end }}
