"""Every row of the benchmark, by group."""

from dataclasses import replace

from . import cache, frameworks, workloads
from .model import Load, Row, Setup, Tool, Twin

SELECTS = {protocol: Load(builtin="select-only", protocol=protocol)
           for protocol in ("simple", "extended", "prepared")}
SELECT = SELECTS["simple"]
WRITES = Setup(database="writes")
TENANTS = Setup(tenant_from="app.tenant_id")
TRACKER = Setup(database="tracker", durable=True)
TRACKER_TENANTS = replace(TRACKER, tenant_from=TENANTS.tenant_from)
UNCACHED = Setup(database="dashboards", durable=True)
CACHED = replace(UNCACHED, cache="64MB")
DASHBOARDS = Load(cache.DASHBOARD, clients=48, sampling=0.2)
INGEST = Load(cache.INGEST, name="ingest", clients=4, rate=500)
FOUR_STEPS = Load(workloads.rls_local(1000), sampling=0.2)


def _selects(prefix: str, suffix: str, setup: Setup) -> list[Row]:
    return [Row(f"{prefix}-{protocol}", f"pgbench -S -M {protocol}{suffix}",
                (load,), setup) for protocol, load in SELECTS.items()]


def _copy(statement: str) -> tuple[Load, ...]:
    return (Load(statement, tool=Tool.COPY, clients=4, sampling=1),)


def _beside_sleepers(first: str, name: str, sleepers: str, clients: int,
                     hold_ms: int) -> tuple[Load, ...]:
    return (Load(first, clients=20, rate=100, sampling=1),
            Load(sleepers, name=name, clients=clients, hold_ms=hold_ms))


def _burst(factor: int) -> tuple[Load, ...]:
    # 1,200 transactions a second of 5 ms fill about two thirds of the pool.
    return (Load(workloads.sleeping_tenants(101, 1000, 5), clients=50,
                 rate=1080, sampling=1),
            Load(workloads.sleeping_tenants(1, 100, 5), name="the tenth",
                 rate=120 * factor, hold_ms=5))


def _observers(suffix: str, clients: int) -> list[Row]:
    one = Load(clients=1, sampling=1)
    console = replace(one, console=True, rate=200)
    return [Row(f"{name}-{suffix}", f"{title}, {clients:,} idle clients",
                (load,), Setup(idle_clients=clients))
            for name, title, load in (
                ("show-pools", "SHOW POOLS",
                 replace(console, script="SHOW POOLS;")),
                ("show-clients", "SHOW CLIENTS",
                 replace(console, script="SHOW CLIENTS;")),
                ("metrics", "GET /metrics", replace(one, tool=Tool.SCRAPE)))]


def _beside_ddl(name: str, title: str, *ddl: Load) -> Row:
    """The pooler starts cold, and its first second counts."""
    return Row(f"schemas-{name}", f"5,000 schemas, {title}",
               (Load(workloads.SCHEMA_READ), *ddl),
               Setup(database="schemas", seconds=8, lead_in=0))


def _with_few_clients(rows: list[Row]) -> list[Row]:
    return [replace(row, name=f"{row.name}-{clients}",
                    title=f"{row.title}; {clients} at a time",
                    loads=(replace(row.loads[0], clients=clients),))
            for row in rows for clients in (1, 4, 16)]


DJANGO_READS, DJANGO_MIX, INSERTS, UPDATES = (
    Row(name, title, (replace(load, sampling=0.2),), TRACKER)
    for name, title, load in (
        ("django-reads", "Django requests that only read",
         Load(mix=frameworks.django(writes=False))),
        ("django-mix", "Django requests, 3 in 10 writing",
         Load(mix=frameworks.django(writes=True))),
        ("inserts", "Autocommit inserts", Load(workloads.READING)),
        ("trigger-updates", "Autocommit updates with a trigger",
         Load(workloads.STAMPED_UPDATE))))
SIMPLE_UPDATE = Row("simple-update", "pgbench -N",
                    (Load(builtin="simple-update", sampling=0.2),), WRITES)
MIGRATION = Load(workloads.MIGRATION, name="DDL", clients=1)

GROUPS: dict[str, list[Row]] = {
    "applications": [
        DJANGO_READS,
        DJANGO_MIX,
        Row("django-thinking", "The same with 2 ms between statements",
            (Load(mix=frameworks.django(writes=True, think_ms=2),
                  sampling=1),),
            TRACKER),
        Row("sqlalchemy", "SQLAlchemy's requests that only read",
            (Load(frameworks.SQLALCHEMY, sampling=0.2),), TRACKER),
        Row("rails", "Rails requests, with a SET (the peers let it leak)",
            (Load(frameworks.RAILS, protocol="prepared", sampling=0.2),),
            TRACKER),
        Row("real-orm", "SQLAlchemy itself, 50 threads in one process",
            (Load(tool=Tool.ORM, clients=50),), TRACKER),
        Row("plain-call", "A PL/pgSQL function that reads one row",
            (Load(workloads.PLAIN_CALL),), TRACKER),
        Row("helper-policy", "Reads under a policy that calls a helper",
            (Load(workloads.own_note("notes_by_helper")),), TRACKER,
            twin=Twin("policy inlined", TRACKER,
                      (Load(workloads.own_note("notes_inline")),))),
    ],
    "few-clients": _with_few_clients(
        [DJANGO_READS, DJANGO_MIX, INSERTS, UPDATES, SIMPLE_UPDATE]),
    "catalog": [
        _beside_ddl("cold", "from a cold start"),
        _beside_ddl("ddl", "ten ALTER TABLEs a second",
                    replace(MIGRATION, rate=10)),
        _beside_ddl("migration", "migrated through the pooler", MIGRATION),
        _beside_ddl("elsewhere", "migrated from elsewhere",
                    replace(MIGRATION, direct=True)),
        _beside_ddl("temp", "20 temporary tables a second",
                    Load(workloads.TEMP_TABLE, name="DDL", clients=1,
                         rate=20)),
    ],
    "reads": [
        *_selects("select", "", Setup()),
        *_selects("tls", ", client TLS", Setup(tls=True)),
        *(Row(f"orm-{size}", f"ORM joins, views, aggregates; {size} backends",
              (Load(workloads.ORM, protocol="extended", sampling=0.2),),
              Setup(pool_size=size)) for size in (10, 5)),
        Row("rls-session", "Row security, 1,000 clients with a SET each",
            (Load(workloads.RLS_SESSION, clients=1000),),
            peer_loads=(replace(FOUR_STEPS, clients=1000),)),
        Row("rls-roaming", "Row security, a new SET every 100 reads",
            (Load(workloads.RLS_ROAMING),), peer_loads=(FOUR_STEPS,)),
        Row("rls-local", "Row security, SET LOCAL in each transaction",
            (FOUR_STEPS,)),
    ],
    "writes": [
        INSERTS,
        UPDATES,
        Row("far-inserts", "Autocommit inserts, server 1 ms away",
            INSERTS.loads, replace(TRACKER, delay_us=1000)),
        Row("insert-spike",
            "The same at 3,000 a second, then 30,000 for 10 s",
            (Load(workloads.READING, rate=27000, counts_lag=True),
             Load(workloads.READING, name="before", clients=20, rate=3000)),
            replace(TRACKER, delay_us=1000, seconds=10, lead_in=2)),
        SIMPLE_UPDATE,
        Row("tpcb", "pgbench TPC-B, scale 50",
            (Load(builtin="tpcb-like", sampling=0.2),), WRITES),
    ],
    "bulk": [
        Row("large-result", "4 MB results, 8 clients",
            (Load(workloads.LARGE_RESULT, clients=8, sampling=1),)),
        Row("copy-out", "COPY out, 4 MB each, 4 clients",
            _copy("COPY pages TO STDOUT")),
        Row("copy-in", "COPY in, 4 MB each, 4 clients",
            _copy("COPY imports FROM STDIN"), WRITES),
    ],
    "clients": [
        Row("one-client", "pgbench -S, 1 client",
            (replace(SELECT, clients=1),)),
        Row("ten-clients", "pgbench -S, 10 clients",
            (replace(SELECT, clients=10),)),
        Row("connect", "A SCRAM login per transaction, 10 clients",
            (replace(SELECT, clients=10, reconnect=True, sampling=1),),
            Setup(scram=True)),
        *_selects("crowd", ", 10,000 connected", Setup(idle_clients=9800)),
        Row("idle-memory", "10,000 idle clients", (),
            Setup(idle_clients=10000)),
    ],
    "distance": _selects("far", ", server 1 ms away", Setup(delay_us=1000)),
    "workers": [
        replace(row, twin=Twin("1 worker", Setup(workers=1)))
        for row in _selects("workers", ", 2 workers", Setup(workers=2))],
    "tenants": [
        Row("quiet-tenant",
            "A quiet tenant beside 100 clients of 50 ms; 10 backends",
            _beside_sleepers(workloads.as_tenant(1, workloads.READ), "loud",
                             workloads.as_tenant(2, workloads.sleep(50)),
                             100, 50),
            replace(TENANTS, pool_size=10)),
        Row("dashboard",
            "Short reads beside 30 clients of 250 ms; 10 backends",
            _beside_sleepers(workloads.READ, "reports", workloads.sleep(250),
                             30, 250),
            Setup(pool_size=10)),
        Row("many-tenants", "5,000 tenants with tenant_from",
            (Load(workloads.rls_local(5000), sampling=0.2),), TENANTS,
            twin=Twin("no tenant_from", Setup())),
        Row("tokens", "Django requests that only read, each with a token",
            (Load(mix=frameworks.django_of_one_tenant(True), sampling=0.2),),
            replace(TRACKER, tokens=True),
            twin=Twin("a plain setting", TRACKER_TENANTS, (Load(
                mix=frameworks.django_of_one_tenant(False), sampling=0.2),))),
        Row("before-burst", "900 tenants beside 100 like them; 10 backends",
            _burst(1), replace(TENANTS, pool_size=10)),
        Row("burst", "900 tenants while 100 send tenfold; 10 backends",
            _burst(10), replace(TENANTS, pool_size=10)),
    ],
    "cache": [
        Row("dashboards", "Aggregates of 20,000 rows, beside other tenants' "
            "inserts", (DASHBOARDS, INGEST), CACHED),
        Row("cache-misses", "Such aggregates that never come again",
            (replace(DASHBOARDS, script=cache.NEVER_AGAIN), INGEST), CACHED,
            twin=Twin("no cache", UNCACHED)),
        Row("cache-ingest", "Merged inserts flat out, beside 100 such "
            "aggregates a second",
            (Load(cache.INGEST), replace(DASHBOARDS, name="reads", clients=4,
                                         rate=100)), CACHED,
            twin=Twin("no cache", UNCACHED)),
        Row("cache-overflow", "Ten times as many aggregates as fit in 256 kB",
            (replace(DASHBOARDS, script=cache.MANY),),
            replace(CACHED, cache="256kB"), twin=Twin("no cache", UNCACHED)),
    ],
    "routing": [
        # Both shards are the one server and share its 20 backends.
        Row(f"sharded-{name}", f"Two shards on one server, {title}", (load,),
            replace(TENANTS, sharded=True, pool_size=10),
            twin=Twin("unsharded", TENANTS))
        for name, title, load in (
            ("session", "a SET each", Load(workloads.RLS_SESSION)),
            ("local", "SET LOCAL", FOUR_STEPS))],
    "other": [
        Row("session-mode", "Session mode, 20 clients",
            (replace(SELECT, clients=20),), Setup(pool_mode="session")),
        Row("pipeline", "Pipelines of 10 reads",
            (Load(workloads.PIPELINE, protocol="extended", sampling=0.2),)),
        Row("opaque-call", "A PL/pgSQL function with dynamic SQL",
            (Load(workloads.OPAQUE_CALL),)),
        Row("insert", "Autocommit INSERT with a serial key",
            (Load(workloads.INSERT, protocol="extended"),), WRITES),
        Row("set-heavy", "A SET before each read (the peers let it leak)",
            (Load(workloads.SET_THEN_READ),)),
        Row("job-queue", "A read that needs its partial index",
            (Load(workloads.NEXT_JOB),)),
        Row("large-parameter", "256 kB parameters, 8 clients",
            (Load(workloads.LARGE_PARAMETER, protocol="extended", clients=8,
                  sampling=1),)),
        Row("wide-in", "IN lists of 1,000 values",
            (Load(workloads.WIDE_IN_LIST, sampling=1),)),
    ],
    "upgrade": [
        Row(f"upgrade-{name}", f"UPGRADE with {title}",
            (replace(SELECT, rate=2000, counts_lag=True, sampling=1),),
            Setup(idle_clients=idle, tls=tls, upgrade=True))
        for name, title, idle, tls in (
            ("10k", "10,000 connected", 9800, False),
            ("tls", "5,000 connected by TLS", 4800, True))],
    "console": [*_observers("100", 100), *_observers("10k", 10000)],
}

ROWS = {row.name: row for group in GROUPS.values() for row in group}

# What the chart shows.
HEADLINE = ("django-reads", "django-mix", "django-thinking", "inserts",
            "trigger-updates", "select-simple")


def select(names: list[str]) -> list[Row]:
    """The rows with these names, or in groups with them; all for none."""
    for name in names:
        if name not in ROWS and name not in GROUPS:
            raise ValueError(f"no row or group is called {name!r}; see --list")
    return [row for group, rows in GROUPS.items() for row in rows
            if not names or group in names or row.name in names]
