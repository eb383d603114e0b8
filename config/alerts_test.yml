# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: waiting counts only above five, and for a whole minute
    interval: 15s
    input_series:
      - { series: 'pgbraid_cl_waiting{database="shop",user="app"}', values: 6+0x8 }
      - { series: 'pgbraid_cl_waiting{database="five",user="app"}', values: 5+0x8 }
      - { series: 'pgbraid_cl_waiting{database="burst",user="app"}', values: 90 90 90 0 90 }
    alert_rule_test:
      - { eval_time: 45s, alertname: PgbraidClientsWaiting, exp_alerts: [] }
      - eval_time: 60s
        alertname: PgbraidClientsWaiting
        exp_alerts:
          - exp_labels: { severity: warning, database: shop, user: app }
            exp_annotations:
              summary: 6 clients are waiting for shop as app
              description: The status page on the metrics port says why.

  - name: the average wait is above 5 ms
    interval: 1m
    input_series:
      - { series: 'pgbraid_avg_wait_time_seconds{database="slow"}', values: 0.008+0x6 }
      - { series: 'pgbraid_avg_wait_time_seconds{database="quick"}', values: 0.004+0x6 }
    alert_rule_test:
      - eval_time: 5m
        alertname: PgbraidWaitTimeHigh
        exp_alerts:
          - exp_labels: { severity: warning, database: slow }
            exp_annotations:
              summary: The average wait for slow is 8ms
              description: Shorten transactions, or raise the pool size if the server has room.

  - name: one alert for each database with a failing pool or host
    interval: 1m
    input_series:
      - { series: 'pgbraid_server_down{database="one",user="a"}', values: 1 1 }
      - { series: 'pgbraid_server_down{database="one",user="b"}', values: 1 1 }
      - { series: 'pgbraid_server_down{database="ha",user="a"}', values: 0 0 }
      - { series: 'pgbraid_host_down{database="ha",host="db2",port="5432"}', values: 1 1 }
      - { series: 'pgbraid_server_down{database="fine",user="a"}', values: 0 0 }
    alert_rule_test:
      - eval_time: 1m
        alertname: PgbraidServerDown
        exp_alerts:
          - exp_labels: { severity: critical, database: one }
            exp_annotations:
              summary: A server of one is down or refusing connections
              description: The pooler's log has the server's error.
          - exp_labels: { severity: critical, database: ha }
            exp_annotations:
              summary: A server of ha is down or refusing connections
              description: The pooler's log has the server's error.

  - name: a failover loses writes
    interval: 1m
    input_series:
      - { series: 'pgbraid_failover_losses_total{database="shop"}', values: 0 0 0 1+0x70 }
    alert_rule_test:
      - { eval_time: 2m, alertname: PgbraidFailoverLostWrites, exp_alerts: [] }
      - eval_time: 3m
        alertname: PgbraidFailoverLostWrites
        exp_alerts:
          - exp_labels: { severity: critical, database: shop }
            exp_annotations:
              summary: The new primary of shop lacks WAL that the last one had written
              description: Acknowledged commits may be lost. Keep the old primary's data, and see the pooler's log.
      - { eval_time: 70m, alertname: PgbraidFailoverLostWrites, exp_alerts: [] }

  - name: a move is abandoned
    interval: 1m
    input_series:
      - { series: 'pgbraid_move_slot_abandoned{database="app",shard="s0",slot="pgbraid_move_1"}', values: 0 1+0x6 }
    alert_rule_test:
      - { eval_time: 3m, alertname: PgbraidMoveAbandoned, exp_alerts: [] }
      - eval_time: 7m
        alertname: PgbraidMoveAbandoned
        exp_alerts:
          - exp_labels: { severity: warning, database: app, shard: s0, slot: pgbraid_move_1 }
            exp_annotations:
              summary: An abandoned move holds the slot pgbraid_move_1 on shard s0
              description: The slot retains WAL. SHOW MOVES names the tenant; run pgbraid move again, or with --abort.

  - name: pins cannot crowd an unlimited pool
    interval: 1m
    input_series:
      - { series: 'pgbraid_sv_pinned{database="shop",user="app"}', values: 15+0x6 }
      - { series: 'pgbraid_pool_size{database="shop",user="app"}', values: 20+0x6 }
      - { series: 'pgbraid_sv_pinned{database="open",user="app"}', values: 15+0x6 }
      - { series: 'pgbraid_pool_size{database="open",user="app"}', values: 0+0x6 }
    alert_rule_test:
      - eval_time: 5m
        alertname: PgbraidPinsCrowdPool
        exp_alerts:
          - exp_labels: { severity: warning, database: shop, user: app }
            exp_annotations:
              summary: Pins hold 75% of the pool of shop
              description: SHOW CLIENTS says who is pinned, why and since when.

  - name: the pooler stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="pgbraid",instance="a:9127"}', values: 1 0 0 }
    alert_rule_test:
      - { eval_time: 45s, alertname: PgbraidDown, exp_alerts: [] }
      - eval_time: 2m
        alertname: PgbraidDown
        exp_alerts:
          - exp_labels: { severity: critical, job: pgbraid, instance: "a:9127" }
            exp_annotations:
              summary: pgbraid at a:9127 does not answer

  - name: a reload stays failed for two minutes
    interval: 1m
    input_series:
      - { series: 'pgbraid_last_reload_successful{instance="stuck"}', values: 1 0 0 0 }
      - { series: 'pgbraid_last_reload_successful{instance="mended"}', values: 1 0 0 1 }
    alert_rule_test:
      - eval_time: 3m
        alertname: PgbraidReloadFailed
        exp_alerts:
          - exp_labels: { severity: warning, instance: stuck }
            exp_annotations:
              summary: pgbraid at stuck refuses the files on disk
              description: Older files are in force, and a restart may fail. Look for "reload failed" in the log.

  - name: a certificate has six days left, and another eight
    interval: 1m
    input_series:
      - { series: 'pgbraid_certificate_expiry_timestamp_seconds{file="six.crt"}', values: 518400+0x2 }
      - { series: 'pgbraid_certificate_expiry_timestamp_seconds{file="eight.crt"}', values: 691200+0x2 }
    alert_rule_test:
      - eval_time: 1m
        alertname: PgbraidCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, file: six.crt }
            exp_annotations:
              summary: The certificate from six.crt has less than a week left
              description: Replace the file. The pooler reloads it by itself.

  - name: password_command fails more than once
    interval: 1m
    input_series:
      - { series: 'pgbraid_password_command_failures_total{instance="broken"}', values: 0+4x5 }
      - { series: 'pgbraid_password_command_failures_total{instance="hiccup"}', values: 0 0 1 1 1 1 }
    alert_rule_test:
      - eval_time: 5m
        alertname: PgbraidPasswordCommandFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: broken }
            exp_annotations:
              summary: password_command fails at broken
              description: New server connections fail once the last password is too old. The log has the cause.

  - name: refusals and timeouts, but for wrong passwords and idle clients
    interval: 1m
    input_series:
      - { series: 'pgbraid_login_refusals_total{instance="a",reason="max_client_conn"}', values: 0 0 1+0x9 }
      - { series: 'pgbraid_login_refusals_total{instance="a",reason="authentication"}', values: 0+1x11 }
      - { series: 'pgbraid_request_refusals_total{instance="a",reason="max_queue"}', values: 0 0 1+0x9 }
      - { series: 'pgbraid_timeouts_total{instance="a",reason="query_wait_timeout"}', values: 0 0 1+0x9 }
      - { series: 'pgbraid_timeouts_total{instance="a",reason="client_idle_timeout"}', values: 0+1x11 }
    alert_rule_test:
      - eval_time: 2m
        alertname: PgbraidLoginsRefused
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, reason: max_client_conn }
            exp_annotations:
              summary: pgbraid at a refuses logins (max_client_conn)
              description: The status page and the log name the clients.
      - eval_time: 2m
        alertname: PgbraidRequestsRefused
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, reason: max_queue }
            exp_annotations:
              summary: pgbraid at a refuses requests (max_queue)
              description: The status page names the latest client and its tenant.
      - eval_time: 2m
        alertname: PgbraidClientsTimingOut
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, reason: query_wait_timeout }
            exp_annotations:
              summary: Clients of pgbraid at a time out (query_wait_timeout)
              description: The status page and the log name the clients and their tenants.
      - { eval_time: 10m, alertname: PgbraidClientsTimingOut, exp_alerts: [] }

  - name: a replica falls behind
    interval: 1m
    input_series:
      - { series: 'pgbraid_host_lag_seconds{database="shop",host="db2"}', values: 29+0x3 }
      - { series: 'pgbraid_host_lag_seconds{database="shop",host="db3"}', values: 1+0x3 }
    alert_rule_test:
      - eval_time: 2m
        alertname: PgbraidReplicaLagging
        exp_alerts:
          - exp_labels: { severity: warning, database: shop, host: db2 }
            exp_annotations:
              summary: The replica db2 of shop is 29s behind
              description: Past replica_max_lag, its reads go to the primary.
