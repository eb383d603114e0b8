# Prometheus alert rules for pgbraid. Check them with: promtool test rules alerts_test.yml
groups:
  - name: pgbraid
    rules:
      - alert: PgbraidClientsWaiting
        expr: pgbraid_cl_waiting > 5
        for: 60s
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} clients are waiting for {{ $labels.database }} as {{ $labels.user }}"
          description: The status page on the metrics port says why.

      - alert: PgbraidWaitTimeHigh
        expr: pgbraid_avg_wait_time_seconds > 0.005
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The average wait for {{ $labels.database }} is {{ $value | humanizeDuration }}"
          description: Shorten transactions, or raise the pool size if the server has room.

      - alert: PgbraidServerDown
        expr: max without (user, host, port) (pgbraid_server_down or pgbraid_host_down) > 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "A server of {{ $labels.database }} is down or refusing connections"
          description: The pooler's log has the server's error.

      - alert: PgbraidFailoverLostWrites
        expr: increase(pgbraid_failover_losses_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: "The new primary of {{ $labels.database }} lacks WAL that the last one had written"
          description: Acknowledged commits may be lost. Keep the old primary's data, and see the pooler's log.

      - alert: PgbraidMoveAbandoned
        expr: pgbraid_move_slot_abandoned == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "An abandoned move holds the slot {{ $labels.slot }} on shard {{ $labels.shard }}"
          description: The slot retains WAL. SHOW MOVES names the tenant; run pgbraid move again, or with --abort.

      - alert: PgbraidPinsCrowdPool
        expr: pgbraid_sv_pinned / (pgbraid_pool_size > 0) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Pins hold {{ $value | humanizePercentage }} of the pool of {{ $labels.database }}"
          description: SHOW CLIENTS says who is pinned, why and since when.

      - alert: PgbraidDown
        expr: up{job="pgbraid"} == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "pgbraid at {{ $labels.instance }} does not answer"

      - alert: PgbraidReloadFailed
        expr: pgbraid_last_reload_successful == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "pgbraid at {{ $labels.instance }} refuses the files on disk"
          description: Older files are in force, and a restart may fail. Look for "reload failed" in the log.

      - alert: PgbraidCertificateExpiring
        expr: pgbraid_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels:
          severity: warning
        annotations:
          summary: "The certificate from {{ $labels.file }} has less than a week left"
          description: Replace the file. The pooler reloads it by itself.

      - alert: PgbraidPasswordCommandFailing
        expr: increase(pgbraid_password_command_failures_total[5m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "password_command fails at {{ $labels.instance }}"
          description: New server connections fail once the last password is too old. The log has the cause.

      - alert: PgbraidLoginsRefused
        expr: increase(pgbraid_login_refusals_total{reason=~"max_.*|disabled"}[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "pgbraid at {{ $labels.instance }} refuses logins ({{ $labels.reason }})"
          description: The status page and the log name the clients.

      - alert: PgbraidRequestsRefused
        expr: increase(pgbraid_request_refusals_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "pgbraid at {{ $labels.instance }} refuses requests ({{ $labels.reason }})"
          description: The status page names the latest client and its tenant.

      - alert: PgbraidClientsTimingOut
        expr: increase(pgbraid_timeouts_total{reason!="client_idle_timeout"}[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Clients of pgbraid at {{ $labels.instance }} time out ({{ $labels.reason }})"
          description: The status page and the log name the clients and their tenants.

      - alert: PgbraidReplicaLagging
        expr: pgbraid_host_lag_seconds > 10
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The replica {{ $labels.host }} of {{ $labels.database }} is {{ $value | humanizeDuration }} behind"
          description: Past replica_max_lag, its reads go to the primary.
