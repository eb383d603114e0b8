"""Usage: pools.py POOL SECONDS REST

Keeps one of Python's pools at work; see `measure`.
"""
import asyncio
import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import psycopg_pool
import sqlalchemy

SIZE = 10
QUERY = "SELECT pg_sleep(0.02)"
POOL, SECONDS, REST = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])


def with_psycopg(pool: psycopg_pool.ConnectionPool) -> None:
    with pool.connection() as connection:
        connection.execute(QUERY)


def with_sqlalchemy(engine: sqlalchemy.engine.Engine) -> None:
    with engine.begin() as connection:
        connection.execute(sqlalchemy.text(QUERY))


async def main() -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(SIZE))
    if POOL == "asyncpg":
        pool = await asyncpg.create_pool(min_size=SIZE, max_size=SIZE)
    elif POOL == "psycopg":
        pool = psycopg_pool.ConnectionPool("", min_size=SIZE)
    else:
        pool = sqlalchemy.create_engine(
            "postgresql://", pool_size=SIZE, pool_pre_ping=True)

    async def request() -> None:
        if POOL == "asyncpg":
            await pool.execute(QUERY)
        else:
            use = with_psycopg if POOL == "psycopg" else with_sqlalchemy
            await asyncio.to_thread(use, pool)

    async def work() -> int:
        errors = 0
        while time.monotonic() < end:
            try:
                await request()
            except Exception:
                errors += 1
            await asyncio.sleep(REST)
        return errors

    end = time.monotonic() + SECONDS
    print(sum(await asyncio.gather(*(work() for _ in range(SIZE)))))


logging.disable()
asyncio.run(main())
