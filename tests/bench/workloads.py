"""The pgbench scripts. In each, :turn counts a client's transactions."""

_ACCOUNT = "\\set aid random(1, 1000000)\n"
_READ = "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
# \gset ends the run unless one row comes back, so a pooler that loses or
# swaps a tenant fails the row.
_OWN_DOCUMENT = ("\\set id random(1, 20)\n"
                 "SELECT title FROM documents "
                 "WHERE tenant_id = :tenant AND id = :id \\gset\n")


def _when(condition: str, commands: str) -> str:
    return f"\\if {condition}\n{commands}\n\\endif\n\\set turn :turn + 1\n"


def _in_tenant(first: int, last: int, commands: str) -> str:
    return (f"\\set tenant random({first}, {last})\nBEGIN;\n"
            f"SET LOCAL app.tenant_id = :tenant;\n{commands}COMMIT;\n")


def _session_tenant(condition: str, tenant: str) -> str:
    return _when(condition,
                 f"\\set tenant {tenant}\nSET app.tenant_id = :tenant;")


def sleep(milliseconds: int) -> str:
    return f"SELECT pg_sleep({milliseconds / 1000});\n"


def rls_local(tenants: int) -> str:
    return _in_tenant(1, tenants, _OWN_DOCUMENT)


def sleeping_tenants(first: int, last: int, milliseconds: int) -> str:
    return _in_tenant(first, last, sleep(milliseconds))


def as_tenant(tenant: int, script: str) -> str:
    return _session_tenant(":turn = 0", str(tenant)) + script


READ = _ACCOUNT + _READ

RLS_SESSION = _session_tenant(":turn = 0", ":client_id + 1") + _OWN_DOCUMENT
RLS_ROAMING = (_session_tenant(":turn % 100 = 0", "random(1, 1000)")
               + _OWN_DOCUMENT)

ORM = """\\set customer random(1, 10000)
\\set order random(1, 50000)
\\set kind random(1, 3)
\\if :kind = 1
SELECT "orders"."id", "orders"."status", "orders"."total", "customers"."name"
FROM "orders" INNER JOIN "customers"
ON ("orders"."customer_id" = "customers"."id")
WHERE "customers"."id" = :customer ORDER BY "orders"."placed_at" DESC LIMIT 21
/*action='index',controller='orders'*/;
\\elif :kind = 2
SELECT /* OrderSummary Load */ "order_summaries".* FROM "order_summaries"
WHERE "order_summaries"."id" = :order LIMIT 1;
\\else
SELECT o1_0.status, COUNT(*) AS count_1, COALESCE(SUM(o1_0.total), 0) AS sum_1
FROM orders AS o1_0 WHERE o1_0.customer_id = :customer GROUP BY o1_0.status
/*action='totals',controller='customers'*/;
\\endif
"""

LARGE_RESULT = "SELECT id, body FROM pages;\n"

PIPELINE = f"\\startpipeline\n{READ * 10}\\endpipeline\n"

OPAQUE_CALL = _ACCOUNT + "SELECT balance_of(:aid);\n"

NEXT_JOB = "SELECT id FROM jobs WHERE status = 'pending' ORDER BY id LIMIT 1;"

INSERT = _ACCOUNT + "INSERT INTO events (account) VALUES (:aid) RETURNING id;"

PLAIN_CALL = "\\set id random(1, 100000)\nSELECT value_of(:id);\n"

READING = ("\\set tenant random(1, 5000)\n\\set value random(1, 1000)\n"
           "INSERT INTO readings (tenant_id, value) VALUES (:tenant, :value);")

STAMPED_UPDATE = ("\\set id random(1, 100000)\n\\set value random(1, 1000)\n"
                  "UPDATE devices SET value = :value WHERE id = :id;")


def own_note(table: str) -> str:
    return (_session_tenant(":turn = 0", ":client_id % 50 + 1")
            + "\\set id (:tenant - 1) * 200 + random(1, 200)\n"
            f"SELECT title FROM {table} WHERE id = :id \\gset\n")


# Each client stays with a tenant, as the peers could not follow a SET.
SCHEMA_READ = ("\\set tenant :client_id * 25 + 1\n\\set id random(1, 20)\n"
               "SELECT changed_at FROM s:tenant.t0 WHERE id = :id;")

# Each turn migrates the next schema.
MIGRATION = ("\\set tenant :turn % 5000 + 1\n\\set turn :turn + 1\n"
             "ALTER TABLE s:tenant.t0 ALTER id SET DEFAULT :turn;")

TEMP_TABLE = "CREATE TEMP TABLE scratch (id int) ON COMMIT DROP;"

SET_THEN_READ = ("\\set timeout random(5000, 5100)\n"
                 "SET statement_timeout = :timeout;\n" + READ)

LARGE_PARAMETER = (
    _when(":turn = 0", "SELECT repeat('x', 262144) AS blob \\gset")
    + "SELECT octet_length(:blob::text);\n")

WIDE_IN_LIST = (
    _ACCOUNT + "SELECT count(*) FROM pgbench_accounts WHERE aid IN (:aid, "
    + ", ".join(str(account) for account in range(100000, 101000)) + ");\n")
