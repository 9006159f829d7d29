{{- $coordinator := dict "root" . "role" "coordinator" -}}
{{- $mount := dict "name" "topology" "mountPath" "/topology" "readOnly" true -}}
{{- $own := dict "port" 50050 "args" (list "--topology=/topology/topology.yaml") "party" "coordinator" "mount" $mount -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hashmesh.metadata" $coordinator | nindent 2 }}
data:
  topology.yaml: |
    {{- include "hashmesh.topology" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "hashmesh.metadata" (merge (dict "name" .Release.Name) $coordinator) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "hashmesh.labels" $coordinator | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.service.port }}, targetPort: grpc}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hashmesh.metadata" $coordinator | nindent 2 }}
spec:
  replicas: {{ int .Values.coordinators }}
  # All at once: as soon as one coordinator knows of new vertices, the others are refused.
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "hashmesh.labels" $coordinator | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hashmesh.labels" $coordinator | nindent 8 }}
      annotations:
        # A running pod would see the new file only a minute or so later.
        checksum/topology: {{ include "hashmesh.topology" . | sha256sum | quote }}
    spec:
      {{- include "hashmesh.pod" $coordinator | nindent 6 }}
      containers:
        - {{ include "hashmesh.container" (merge $own $coordinator) | indent 10 | trim }}
          lifecycle:
            # Serves on until the nodes have stopped sending it new connections.
            preStop: {sleep: {seconds: 2}}
      volumes:
        - name: topology
          configMap:
            name: {{ include "hashmesh.name" $coordinator | quote }}
        {{- include "hashmesh.volumes" $coordinator | nindent 8 }}
