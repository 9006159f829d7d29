{{- range list "vertex" "coordinator" }}
{{- $server := dict "root" $ "role" . }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "hashmesh.metadata" $server | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "hashmesh.labels" $server | nindent 6 }}
{{- end }}
