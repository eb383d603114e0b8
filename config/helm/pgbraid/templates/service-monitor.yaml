{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "pgbraid.name" . }}
  labels:
    {{- include "pgbraid.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # This gives job="pgbraid", which the alert PgbraidDown looks for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "pgbraid.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - { port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
