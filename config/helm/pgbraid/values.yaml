image:
  # Build it from docker/Dockerfile and push it to a registry of your own.
  repository: pgbraid
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each pod has its own pools, so PostgreSQL sees this many times a pool's size.
replicas: 2
port: 6432
metricsPort: 9127

# The lines of [databases], such as `app: host=postgres dbname=app`. They go in a ConfigMap, so
# keep passwords in the userlist.
databases: {}
# Settings for [pgbouncer]. Addresses, ports, files and the grace period come from other values.
settings:
  pool_mode: transaction
  max_client_conn: 1000
  # Left at 0, this would follow the node's cores and not the pod's.
  workers: 2
# More of the ini file, such as [users] and [tenants].
extraConfig: ""
# The text of an HBA file. Logins follow it, or without one use SCRAM, unless settings.auth_type
# says otherwise.
hba: ""

# Each user's secret, or a list of two while a password is being changed.
users: {}
# In place of `users`: a Secret of your own with the key userlist.txt.
existingUserlistSecret: ""

tls:
  # A kubernetes.io/tls Secret to show to clients. They must then use TLS, unless
  # settings.client_tls_sslmode says otherwise.
  clientSecret: ""
  # A Secret with the key ca.crt. Servers must then show a certificate that it has signed, unless
  # settings.server_tls_sslmode says otherwise.
  serverCaSecret: ""

shutdown:
  # A stopping pod accepts clients this much longer, until every node has stopped sending it any.
  delaySeconds: 5
  # Then it closes its clients between transactions over this time.
  gracePeriodSeconds: 30

service:
  type: ClusterIP
  annotations: {}
  # A cancel request is a connection of its own, and must reach the pod that runs the query.
  sessionAffinity: ClientIP

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# These two need the Prometheus operator. `labels` are for its selectors.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
alerts:
  enabled: false
  labels: {}

resources:
  requests:
    cpu: 500m
    memory: 256Mi
# An existing account, such as one with a cloud identity for password_command.
serviceAccountName: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
