{{/* What both kinds of server share. Most take a dict with `root`, and `role`: vertex or coordinator. */}}

{{- define "hashmesh.name" -}}
{{ printf "%s-%s" .root.Release.Name .role }}
{{- end }}

{{- define "hashmesh.secretName" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{- define "hashmesh.labels" -}}
app.kubernetes.io/name: hashmesh
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{/* Also takes `name`, where that is not the usual one. */}}
{{- define "hashmesh.metadata" -}}
name: {{ .name | default (include "hashmesh.name" .) | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "hashmesh.labels" . | nindent 2 }}
{{- end }}

{{- define "hashmesh.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "hashmesh.labels" . | nindent 8 }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .root.Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .root.Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "hashmesh.volumes" -}}
- name: tmp
  emptyDir: {}
{{- if .root.Values.tls.enabled }}
- name: tls
  secret:
    secretName: {{ include "hashmesh.secretName" .root | quote }}
    defaultMode: 288 # 0440
{{- end }}
{{- end }}

{{/* Also takes `port`, `args`, `mount`, and `party`: whose certificate it gets. */}}
{{- define "hashmesh.container" -}}
{{- $values := .root.Values -}}
name: {{ .role }}
image: {{ printf "%s:%s" $values.image.repository $values.image.tag | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args:
  - {{ .role }}
  {{- range .args }}
  - {{ . }}
  {{- end }}
  - --listen=0.0.0.0:{{ .port }}
  - --health-listen=0.0.0.0:8081
  - --metrics-listen=0.0.0.0:9090
  - {{ ternary "--tls=/tls" "--insecure" $values.tls.enabled }}
ports:
  - {name: grpc, containerPort: {{ .port }}}
  - {name: health, containerPort: 8081}
  - {name: metrics, containerPort: 9090}
# Ten minutes, since a large shard is checked whole.
startupProbe: {grpc: {port: 8081}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600}
readinessProbe: {grpc: {port: 8081}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe: {grpc: {port: 8081}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
resources: {{ get ($values.resources | default dict) .role | default dict | toJson }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {{ toJson .mount }}
  - {name: tmp, mountPath: /tmp}
  {{- if $values.tls.enabled }}
  # File by file, so that the container sees no other party's key.
  - {name: tls, mountPath: /tls/ca.crt, subPath: ca.crt, readOnly: true}
  - {name: tls, mountPath: /tls/tls.crt, subPathExpr: "{{ .party }}.crt", readOnly: true}
  - {name: tls, mountPath: /tls/tls.key, subPathExpr: "{{ .party }}.key", readOnly: true}
  {{- end }}
{{- end }}
