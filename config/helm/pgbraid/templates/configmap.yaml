apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pgbraid.name" . }}
  labels:
    {{- include "pgbraid.labels" . | nindent 4 }}
data:
  pgbraid.ini: |
    {{- include "pgbraid.ini" . | nindent 4 }}
  {{- with .Values.hba }}
  hba.conf: {{ quote . }}
  {{- end }}
