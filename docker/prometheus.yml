global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: pgbraid
    static_configs:
      - targets: ["pgbraid:9127"]
