# PASSWORD=... docker compose -f docker/compose.yaml up --build
#
#   Database     postgresql://app@127.0.0.1:6432/app
#   Status page  http://127.0.0.1:9127
#   Prometheus   http://127.0.0.1:9090
#   Grafana      http://127.0.0.1:3000, as admin with the same password
name: pgbraid

x-password: &password ${PASSWORD:?choose a password for the user app}

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, as the server that the image runs while it sets itself up has only a unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 2s
      retries: 30

  pgbraid:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: ["postgresql://app@postgres/app"]
    environment:
      PGPASSWORD: *password
      PGBRAID_LISTEN_ADDR: "*"
      PGBRAID_METRICS_ADDR: 0.0.0.0
    ports: ["127.0.0.1:6432:6432", "127.0.0.1:9127:9127"]
    depends_on:
      postgres: {condition: service_healthy}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../config/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: *password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pgbraid.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/pgbraid.yml:ro
      - ../config/grafana-dashboard.json:/etc/grafana/dashboards/pgbraid.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  postgres:
