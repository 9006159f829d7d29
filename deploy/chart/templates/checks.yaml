{{- /* Stops an install or upgrade that could not work. `lookup` finds nothing under `helm template`. */ -}}
{{- if not (regexMatch "^[a-z]([a-z0-9-]{0,43}[a-z0-9])?$" .Release.Name) }}
  {{- fail "the release's name must be up to 45 letters, digits and '-', starting with a letter, since host names are made from it" }}
{{- end }}

{{- with lookup "v1" "ConfigMap" .Release.Namespace (include "hashmesh.name" (dict "root" . "role" "coordinator")) }}
  {{- $now := get .data "topology.yaml" | fromYaml }}
  {{- $revision := div $now.revision 1000 }}
  {{- if lt (int64 $.Values.revision) $revision }}
    {{- fail (printf "the mesh is at revision %d, so the value revision must be at least that" $revision) }}
  {{- else if lt (include "hashmesh.revision" $ | int64) (int64 $now.revision) }}
    {{- fail (printf "the mesh has %d vertices; with %d, the rows of the others would no longer be searched. If you mean that, set revision=%d" (len $now.vertices) (int $.Values.vertices) (add1 $revision)) }}
  {{- end }}
{{- end }}

{{- if .Values.tls.enabled }}
  {{- with lookup "v1" "Secret" .Release.Namespace (include "hashmesh.secretName" .) }}
    {{- $secret := . }}
    {{- range until (int $.Values.vertices) }}
      {{- if not (hasKey ($secret.data | default dict) (printf "v%d.key" .)) }}
        {{- fail (printf "the Secret %s has no certificate for v%d; first apply the output of `hashmesh deploy secret --vertices %d`" $secret.metadata.name . (int $.Values.vertices)) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
