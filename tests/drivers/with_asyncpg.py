"""asyncpg through its own pool, which resets a connection at each release."""

import asyncio

import asyncpg


async def outcome(call):
    """What a call gives, or its SQLSTATE."""
    try:
        return await call
    except asyncpg.PostgresError as error:
        return error.sqlstate


async def tenants(pool):
    async def request(tenant):
        async with pool.acquire() as connection:
            if tenant:
                await connection.execute(
                    "SELECT set_config('app.tenant', $1, false)", tenant)
            return await connection.fetchval("TABLE visible")

    print("tenants", await asyncio.gather(
        *map(request, ["acme", None, "bolt"] * 10)))


async def release(pool):
    async with pool.acquire() as connection:
        await connection.execute("""
            SET lock_timeout = '9s'; LISTEN jobs; SELECT pg_advisory_lock(7);
            DECLARE held CURSOR WITH HOLD FOR SELECT 1""")
    print("released", await pool.fetchrow("""
        SELECT current_setting('lock_timeout') AS timeout,
               (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')"""))
    print("closed", await outcome(pool.execute("FETCH held")))


async def migration(a, b):
    statement = await a.prepare("TABLE shapes")
    print("before", await statement.fetch(), await b.fetch("TABLE shapes"))
    await a.execute("ALTER TABLE shapes ADD b int DEFAULT 2")
    print("stale", await outcome(statement.fetch()))
    print("retried", await b.fetch("TABLE shapes"))
    # A type it does not know makes asyncpg read the catalog mid-statement.
    await a.execute("CREATE TYPE mood AS ENUM ('calm', 'cross')")
    print("enum", await b.fetchval("SELECT $1::mood[]", ["cross"]))


async def jobs(a, b):
    heard = asyncio.Queue()

    def hear(_connection, _pid, _channel, payload):
        heard.put_nowait(payload)

    await a.add_listener("Jobs", hear)
    await b.executemany("SELECT pg_notify('Jobs', $1)", [["one"], ["two"]])
    print("heard", await heard.get(), await heard.get())
    await a.remove_listener("Jobs", hear)


async def bulk(a, b):
    print(await a.copy_records_to_table(
        "items", columns=["name"], records=[[str(n)] for n in range(500)]))
    print("atomic", await outcome(b.executemany(
        "INSERT INTO items (name) VALUES ($1)", [["new"], ["1"]])))
    async with a.transaction(isolation="repeatable_read"):
        await a.execute("SET LOCAL app.tenant = 'bolt'")
        ids = a.cursor("SELECT id FROM items", prefetch=64)
        print("cursor", sum([row["id"] async for row in ids]))
        for each in a, b:
            print("local", await each.fetchval("TABLE visible"))


async def cancel(a, b):
    sleep = asyncio.create_task(a.execute("SELECT pg_sleep(60)"))
    while not await b.fetchval("TABLE sleeper"):
        pass
    sleep.cancel()
    await asyncio.wait([sleep])
    print("goes on", await a.fetchval("SELECT count(*) FROM items"))


async def main():
    async with asyncpg.create_pool(
            min_size=6, max_size=6,
            server_settings={"lock_timeout": "5s"}) as pool:
        await tenants(pool)
        await release(pool)
        for scenario in migration, jobs, bulk, cancel:
            async with pool.acquire() as a, pool.acquire() as b:
                await scenario(a, b)


asyncio.run(main())
