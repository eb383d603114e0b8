{{/* It is cut to leave room for the longest suffix, "-metrics". */}}
{{- define "pgbraid.name" -}}
{{- contains "pgbraid" .Release.Name | ternary .Release.Name (print .Release.Name "-pgbraid") | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "pgbraid.selector" -}}
app.kubernetes.io/name: pgbraid
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pgbraid.labels" -}}
{{ include "pgbraid.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A value for one line of a file. Helm would print a large number as 1e+06. */}}
{{- define "pgbraid.value" -}}
{{- if or (kindIs "map" .) (kindIs "slice" .) }}
{{- fail "a setting or a database takes one line of text, not a list or a map" }}
{{- else if kindIs "bool" . }}
{{- ternary 1 0 . }}
{{- else if kindIs "float64" . }}
{{- toJson . }}
{{- else }}
{{- toString . | trim | replace "\n" " " }}
{{- end }}
{{- end }}

{{/* A field of the userlist. YAML would change a password such as 0123 or no. */}}
{{- define "pgbraid.quoted" -}}
{{- if or (not (kindIs "string" .)) (contains "\n" .) }}
{{- fail "each secret in `users` must be one line of text; put it in quotes" }}
{{- end -}}
"{{ replace "\"" "\"\"" . }}"
{{- end }}

{{- define "pgbraid.userlist" -}}
; The chart makes this file from the value `users`.
{{- range $user, $secrets := .Values.users }}
{{ include "pgbraid.quoted" $user }}
{{- range $index, $secret := kindIs "slice" $secrets | ternary $secrets (list $secrets) }}
{{- if $index }} or{{ end }} {{ include "pgbraid.quoted" $secret }}
{{- end }}
{{- end }}
{{ end }}

{{- define "pgbraid.ini" -}}
{{- $own := dict
  "listen_addr" "*"
  "listen_port" .Values.port
  "unix_socket_dir" "/run/pgbraid"
  "metrics_addr" "*"
  "metrics_port" .Values.metricsPort
  "auth_type" "scram-sha-256"
  "auth_file" "/etc/pgbraid/users/userlist.txt"
  "shutdown_grace_period" .Values.shutdown.gracePeriodSeconds }}
{{- range $key := list "listen_port" "metrics_port" "shutdown_grace_period" }}
{{- if hasKey $.Values.settings $key }}
{{- fail (printf "settings.%s: use port, metricsPort or shutdown.gracePeriodSeconds, which the pod follows too" $key) }}
{{- end }}
{{- end }}
{{- if .Values.hba }}
{{- $_ := set $own "auth_type" "hba" }}
{{- $_ := set $own "auth_hba_file" "/etc/pgbraid/config/hba.conf" }}
{{- end }}
{{- if .Values.tls.clientSecret }}
{{- $_ := set $own "client_tls_sslmode" "require" }}
{{- $_ := set $own "client_tls_cert_file" "/etc/pgbraid/client-tls/tls.crt" }}
{{- $_ := set $own "client_tls_key_file" "/etc/pgbraid/client-tls/tls.key" }}
{{- end }}
{{- if .Values.tls.serverCaSecret }}
{{- $_ := set $own "server_tls_sslmode" "verify-full" }}
{{- $_ := set $own "server_tls_ca_file" "/etc/pgbraid/server-ca/ca.crt" }}
{{- end }}
{{- range $key, $value := .Values.settings }}
{{- $_ := set $own $key $value }}
{{- end -}}
[databases]
{{- range $name, $line := .Values.databases }}
{{ $name }} = {{ include "pgbraid.value" $line }}
{{- end }}

[pgbouncer]
{{- range $key, $value := $own }}
{{- if not (kindIs "invalid" $value) }}
{{ $key }} = {{ include "pgbraid.value" $value }}
{{- end }}
{{- end }}

{{ .Values.extraConfig }}
{{- end }}
