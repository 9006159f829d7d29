{{/*
Vertices refuse a revision below the highest they have seen. It grows with their number, so a mesh may
grow freely, while a rollback or a reinstall with fewer vertices fails instead of hiding rows. The
release's own revision would not do: it starts again at a reinstall, and is always 1 in plain manifests.
*/}}
{{- define "hashmesh.revision" -}}
{{ add (mul .Values.revision 1000) .Values.vertices }}
{{- end }}

{{- define "hashmesh.topology" -}}
{{- $set := include "hashmesh.name" (dict "root" . "role" "vertex") -}}
vertices:
  {{- range until (int .Values.vertices) }}
  v{{ . }}: {{ printf "%s-%d.%s.%s.svc.%s.:50051" $set . $set $.Release.Namespace $.Values.clusterDomain | quote }}
  {{- end }}
edges: {{ .Values.shape }}
revision: {{ include "hashmesh.revision" . }}
{{- end }}
