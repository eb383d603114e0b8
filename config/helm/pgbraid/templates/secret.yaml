{{- if and .Values.users .Values.existingUserlistSecret }}
{{- fail "give users or existingUserlistSecret, not both" }}
{{- end }}
{{- if not .Values.existingUserlistSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "pgbraid.name" . }}
  labels:
    {{- include "pgbraid.labels" . | nindent 4 }}
data:
  userlist.txt: {{ include "pgbraid.userlist" . | b64enc }}
{{- end }}
