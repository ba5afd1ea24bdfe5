{{- $selfManaged := eq .Values.certificates.source "self-managed" -}}
{{- $version := regexFind "[0-9]+\\.[0-9]+" (.Values.kubeVersion | default .Capabilities.KubeVersion.Version) -}}
{{- if and (eq .Values.hook "native") (or (semverCompare "<1.30.0-0" $version) (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version)) }}
{{- fail "hook is native, but a cluster below 1.30 would then refuse every injected Pod: use auto or exec" }}
{{- end }}
{{- if and (or .Values.certificates.secretName .Values.certificates.caBundle) (ne .Values.certificates.source "secret") }}
{{- fail "certificates.secretName and certificates.caBundle need certificates.source=secret" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "k8s-grace.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "k8s-grace.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "k8s-grace.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "k8s-grace/self-draining" "true") (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "k8s-grace.name" . }}
      enableServiceLinks: false
      # After SIGTERM the webhook serves for 10 s, and then has 15 s to finish.
      terminationGracePeriodSeconds: 30
      {{- include "k8s-grace.podFields" . }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "k8s-grace.labels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: webhook
          image: {{ include "k8s-grace.image" (list . .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --host=*
            - --port={{ .Values.port }}
            - --namespace=$(POD_NAMESPACE)
            {{- if $selfManaged }}
            - --cert-secret={{ include "k8s-grace.secret" . }}
            - --webhook-configuration={{ include "k8s-grace.name" . }}
            - --cert-lifetime={{ .Values.certificates.lifetime }}
            - --ca-lifetime={{ .Values.certificates.caLifetime }}
            {{- else }}
            - --cert-dir=/certs
            {{- with .Values.certificates.caBundle }}
            - --cert-name={{ include "k8s-grace.host" $ }}
            - --ca-bundle={{ b64enc . }}
            {{- end }}
            {{- end }}
            - --delay={{ .Values.delay }}
            - --drain={{ .Values.drain }}
            - --margin={{ .Values.margin }}
            - --min-delay={{ .Values.minDelay }}
            - --max-grace={{ .Values.maxGrace }}
            - --hook={{ .Values.hook }}
            {{- /* With --reuse-values, an older release has neither key. */}}
            {{- if hasKey .Values "maxDelay" }}
            - --max-delay={{ .Values.maxDelay }}
            {{- end }}
            {{- with .Values.agent }}
            - --agent={{ . }}
            {{- end }}
            {{- if kindIs "slice" .Values.proxies }}
            - {{ printf "--proxies=%s" (join "," .Values.proxies) | quote }}
            {{- end }}
            {{- with .Values.kubeVersion }}
            - {{ printf "--kube-version=%s" . | quote }}
            {{- end }}
            {{- /* With --reuse-values, a release from before the agents has no such key. */}}
            {{- if ((.Values.agents).image).repository }}
            - {{ printf "--agent-image=%s" (include "k8s-grace.image" (list . .Values.agents.image)) | quote }}
            {{- range .Values.agents.imagePullSecrets }}
            - {{ printf "--agent-pull-secret=%s" .name | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.audit }}
            - --audit
            {{- end }}
            - --deny-on={{ .Values.validation.denyOn }}
            {{- range .Values.validation.select }}
            - {{ printf "--select=%s" . | quote }}
            {{- end }}
            {{- range .Values.validation.ignore }}
            - {{ printf "--ignore=%s" . | quote }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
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
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if not $selfManaged }}
            - {name: certs, mountPath: /certs, readOnly: true}
            {{- end }}
      volumes:
        # Python loads a key only from a file. In memory, it never reaches the node's disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- if not $selfManaged }}
        - name: certs
          secret: {secretName: {{ include "k8s-grace.secret" . | quote }}}
        {{- end }}
