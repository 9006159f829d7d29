{{- $vertex := dict "root" . "role" "vertex" -}}
{{- $args := list "--name=v$(INDEX)" "--data-dir=/data/vertex" "--shared" -}}
{{- with .Values.threads }}{{ $args = append $args (printf "--threads=%d" (int .)) }}{{ end -}}
{{- $own := dict "port" 50051 "args" $args "party" "v$(INDEX)" "mount" (dict "name" "data" "mountPath" "/data") -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "hashmesh.metadata" $vertex | nindent 2 }}
spec:
  clusterIP: None
  # A new pod's address is then known by the time it listens.
  publishNotReadyAddresses: true
  selector:
    {{- include "hashmesh.labels" $vertex | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "hashmesh.metadata" $vertex | nindent 2 }}
spec:
  serviceName: {{ include "hashmesh.name" $vertex | quote }}
  replicas: {{ int .Values.vertices }}
  podManagementPolicy: Parallel
  # Lets the searches that waited for one vertex finish before a rolling restart takes the next.
  minReadySeconds: 3
  selector:
    matchLabels:
      {{- include "hashmesh.labels" $vertex | nindent 6 }}
  # Nothing here depends on the number of vertices, so adding some restarts none.
  template:
    metadata:
      labels:
        {{- include "hashmesh.labels" $vertex | nindent 8 }}
    spec:
      {{- include "hashmesh.pod" $vertex | nindent 6 }}
      containers:
        - {{ include "hashmesh.container" (merge $own $vertex) | indent 10 | trim }}
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
      volumes:
        {{- include "hashmesh.volumes" $vertex | nindent 8 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.storage.className }}
        storageClassName: {{ quote .Values.storage.className }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.storage.size }}
