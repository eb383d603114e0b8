{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "pgbraid.name" . }}
  labels:
    {{- include "pgbraid.labels" . | nindent 4 }}
    {{- with .Values.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
