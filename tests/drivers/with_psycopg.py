"""psycopg 3, as a web application and its job queue use it."""

import select
import threading

import psycopg


def one(connection, sql, *values, **options):
    """The first row of a query, or its SQLSTATE."""
    try:
        return connection.execute(sql, values or None, **options).fetchone()
    except psycopg.Error as error:
        return error.sqlstate


def tenants(a, b):
    a.execute("SET app.tenant = 'acme'")
    print("no tenant", one(b, "TABLE visible"))
    b.execute("SELECT set_config('app.tenant', %s, false)", ["bolt"])
    for _ in range(7):  # From the sixth time on, psycopg prepares it.
        print("tenants", one(a, "TABLE visible"), one(b, "TABLE visible"))
    with a.transaction():
        a.execute("SET LOCAL app.tenant = 'bolt'")
        with a.transaction(force_rollback=True):
            a.execute("SET app.tenant = 'nobody'")
        print("local", one(a, "TABLE visible"))
    print("after local", one(a, "TABLE visible"))
    a.execute("SET TIME ZONE 'Asia/Tokyo'")
    for each in a, b:
        print("zone", one(each, "SELECT to_timestamp(0)"))


def migration(a, b):
    print("before", one(a, "TABLE shapes", prepare=True))
    print("lock", one(b, "SELECT pg_advisory_lock(%s)", 7))
    print("taken", one(a, "SELECT pg_try_advisory_lock(7)"))
    b.execute("ALTER TABLE shapes ADD b int DEFAULT 2")
    print("unlock", one(b, "SELECT pg_advisory_unlock(%s)", 7))
    print("fresh", one(b, "TABLE shapes", prepare=True))
    print("stale", one(a, "TABLE shapes", prepare=True))
    with a.transaction(force_rollback=True):  # Makes it DEALLOCATE ALL.
        pass
    print("cured", one(a, "TABLE shapes", prepare=True))


def describe(a, _b):
    """As psql does: each of the three steps may meet another backend."""
    a.execute("PREPARE pair AS SELECT 1, 2")
    a.pgconn.prepare(b"", b"EXECUTE pair")
    print("columns", a.pgconn.describe_prepared(b"").nfields)


def jobs(a, b):
    heard = []
    a.add_notify_handler(lambda note: heard.append(note.payload))
    a.execute("LISTEN jobs")
    with b.transaction(force_rollback=True):
        b.execute("NOTIFY jobs, 'undone'")
    b.execute("SELECT pg_notify('jobs', %s)", ["první"])
    while not heard:
        select.select([a], [], [])
        a.execute("SELECT 1")
    print("heard", heard)


def bulk(a, b):
    a.execute("CREATE TEMP TABLE staging (name text)")
    with a.cursor().copy("COPY staging FROM STDIN") as copy:
        for number in range(2000):
            copy.write_row([f"item {number}"])
    print("not theirs", one(b, "TABLE staging"))
    a.execute("INSERT INTO items (name) TABLE staging")
    a.execute("DROP TABLE staging")
    with b.cursor().copy("COPY items TO STDOUT (FORMAT binary)") as copy:
        print("copied", sum(len(block) for block in copy))
    with a.cursor("held", withhold=True) as cursor:
        cursor.execute("SELECT id FROM items WHERE id > %s ORDER BY id", [10])
        for _ in range(3):
            print("held", cursor.fetchmany(2), one(b, "FETCH held"))


def pipeline(a, b):
    insert = "INSERT INTO items (name) VALUES (%s)"
    a.cursor().executemany(insert, [[f"many {n}"] for n in range(20)])
    try:
        with a.pipeline() as line:
            a.execute(insert, ["kept"])
            a.execute("SET work_mem = '9MB'")
            line.sync()
            a.execute("SET work_mem = '11MB'")
            a.execute(insert, ["lost"])
            a.execute(insert, ["kept"])
    except psycopg.errors.UniqueViolation as error:
        print("pipeline", error.sqlstate)
    print("items", one(b, "SELECT count(*) FROM items"))
    print("work_mem", one(a, "SHOW work_mem"), one(b, "SHOW work_mem"))


def cancel(a, b):
    def interrupt():
        while not one(b, "TABLE sleeper")[0]:
            pass
        a.cancel()

    thread = threading.Thread(target=interrupt)
    thread.start()
    print("cancelled", one(a, "SELECT pg_sleep(60)"))
    thread.join()
    print("goes on", one(a, "TABLE visible"))


with (psycopg.connect(autocommit=True) as first,
      psycopg.connect(autocommit=True) as second):
    for scenario in describe, tenants, migration, jobs, bulk, pipeline, cancel:
        scenario(first, second)
