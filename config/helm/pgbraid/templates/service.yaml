apiVersion: v1
kind: Service
metadata:
  name: {{ include "pgbraid.name" . }}
  labels:
    {{- include "pgbraid.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  selector:
    {{- include "pgbraid.selector" . | nindent 4 }}
  ports:
    - { name: postgres, port: {{ .Values.port }}, targetPort: postgres }
---
# The metrics port has no login, so it stays inside the cluster whatever the other Service's type.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pgbraid.name" . }}-metrics
  labels:
    {{- include "pgbraid.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "pgbraid.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: {{ .Values.metricsPort }}, targetPort: metrics }
