"""A real SQLAlchemy application on data/tracker.sql, with a thread a client.

Usage: orm_app.py DSN CLIENTS SECONDS LOG

It reports as pgbench does; see generator.py.
"""

import os
import random
import signal
import sys
import threading
import time
import traceback
from typing import Any

import psycopg2  # type: ignore[import]
import sqlalchemy  # type: ignore[import]
from sqlalchemy.ext.automap import automap_base  # type: ignore[import]
from sqlalchemy.orm import Session  # type: ignore[import]


def handle_request(engine: Any, models: Any) -> None:
    """Shows an issue with its comments. One request in five changes it."""
    tenant = random.randint(1, 50)
    with Session(engine) as session:
        session.execute(sqlalchemy.select(sqlalchemy.func.set_config(
            "app.tenant_id", str(tenant), True)))
        issue = session.get(models.issues,
                            (tenant - 1) * 200 + random.randint(1, 200))
        if not issue.users.name or not issue.comments_collection:
            raise LookupError(f"tenant {tenant} cannot see its rows")
        if random.randrange(5) == 0:
            issue.points += 1
            session.commit()


def main(dsn: str, clients: int, seconds: int, log: str) -> None:
    engine = sqlalchemy.create_engine(
        "postgresql://", creator=lambda: psycopg2.connect(dsn),
        pool_size=clients)
    base = automap_base()
    base.prepare(engine, reflect=True, reflection_options={
        "only": ["issues", "comments", "users"]})
    sqlalchemy.orm.configure_mappers()
    ending = threading.Event()
    lines: list[str] = []

    def serve() -> None:
        try:
            while not ending.is_set():
                start = time.time()
                handle_request(engine, base.classes)
                end = time.time()
                lines.append(f"0 0 {(end - start) * 1e6:.0f} 0 {int(end)} "
                             f"{int(end % 1 * 1e6)}\n")
        except Exception:
            print("error:", traceback.format_exc(), flush=True)
            os._exit(1)

    signal.signal(signal.SIGALRM, lambda *_: ending.set())
    signal.alarm(seconds)
    threads = [threading.Thread(target=serve) for _ in range(clients)]
    for thread in threads:
        thread.start()
    counted, since = len(lines), time.time()
    while not ending.wait(1):
        count, now = len(lines), time.time()
        print(f"progress: {now:.3f} s, "
              f"{(count - counted) / (now - since):.1f} tps", flush=True)
        counted, since = count, now
    for thread in threads:
        thread.join()
    with open(log, "w") as file:
        file.writelines(lines)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
