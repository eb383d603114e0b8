apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pgbraid.name" . }}
  labels:
    {{- include "pgbraid.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "pgbraid.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pgbraid.labels" . | nindent 8 }}
      annotations:
        # A new ini file needs new pods. The other files are read again in place.
        checksum/ini: {{ include "pgbraid.ini" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.gracePeriodSeconds 5 }}
      # A Service called pgbraid would put variables such as PGBRAID_PORT in the environment.
      enableServiceLinks: false
      automountServiceAccountToken: false
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "pgbraid.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 6432
        runAsGroup: 6432
        fsGroup: 6432
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: pgbraid
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [/etc/pgbraid/config/pgbraid.ini]
          env: {{ toJson .Values.extraEnv }}
          ports:
            - { name: postgres, containerPort: {{ .Values.port }} }
            - { name: metrics, containerPort: {{ .Values.metricsPort }} }
          # pgbraid gives its workers 5 s to answer a probe.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 6
            periodSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 6
            periodSeconds: 2
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ .Values.shutdown.delaySeconds | toString | quote }}]
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole directories are mounted, as a file that is mounted with subPath is never updated.
          volumeMounts:
            - { name: config, mountPath: /etc/pgbraid/config, readOnly: true }
            - { name: users, mountPath: /etc/pgbraid/users, readOnly: true }
            - { name: run, mountPath: /run/pgbraid }
            {{- if .Values.tls.clientSecret }}
            - { name: client-tls, mountPath: /etc/pgbraid/client-tls, readOnly: true }
            {{- end }}
            {{- if .Values.tls.serverCaSecret }}
            - { name: server-ca, mountPath: /etc/pgbraid/server-ca, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: { name: {{ include "pgbraid.name" . }} }
        - name: users
          secret:
            secretName: {{ .Values.existingUserlistSecret | default (include "pgbraid.name" .) | quote }}
            defaultMode: 0440
        - name: run
          emptyDir: {}
        {{- with .Values.tls.clientSecret }}
        - name: client-tls
          secret: { secretName: {{ quote . }}, defaultMode: 0440 }
        {{- end }}
        {{- with .Values.tls.serverCaSecret }}
        - name: server-ca
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
