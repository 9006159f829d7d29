{{- if .Values.networkPolicy.enabled }}
{{- $peers := dict }}
{{- range list "vertex" "coordinator" }}
  {{- $labels := include "hashmesh.labels" (dict "root" $ "role" .) | fromYaml }}
  {{- $_ := set $peers . (dict "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
{{- $callers := dict "vertex" (list $peers.vertex $peers.coordinator) "coordinator" .Values.networkPolicy.clients }}
{{- range $role, $peer := $peers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hashmesh.metadata" (dict "root" $ "role" $role) | nindent 2 }}
spec:
  {{- toYaml $peer | nindent 2 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule whose `from` is empty would admit everybody, so it is left out. */}}
  ingress:
    {{- range $port, $from := dict "grpc" (get $callers $role) "metrics" $.Values.networkPolicy.scrapers }}
    {{- with $from }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
  egress:
    - ports: [{port: 50051}]
      to:
        {{- list $peers.vertex | toYaml | nindent 8 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
{{- end }}
