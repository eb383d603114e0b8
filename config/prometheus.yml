global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: pgbraid
    static_configs:
      # metrics_addr and metrics_port of each pooler
      - targets: ["127.0.0.1:9127"]
