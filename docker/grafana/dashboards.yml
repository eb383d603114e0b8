apiVersion: 1
providers:
  - name: pgbraid
    type: file
    options:
      path: /etc/grafana/dashboards
