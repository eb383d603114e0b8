apiVersion: v2
name: pgbraid
description: PostgreSQL connection pooler
type: application
version: 0.2.0
appVersion: 0.2.0
