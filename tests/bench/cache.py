"""The result cache's workloads, its rival, and a count of stale replies."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path

from .model import USER, Failure, Figures, Setup
from .process import HOST

DATABASE_KEYS = (" cache_publication=dashboards replication_user=postgres"
                 " tenant_column=tenant_id")

_AGGREGATE = ("SELECT kind, count(*), sum(amount) FROM facts "
              "WHERE tenant_id = :tenant{} GROUP BY kind ORDER BY kind;")
_TENANT = "\\set tenant random(1, 20)\n"
DASHBOARD = _TENANT + _AGGREGATE.format("")
NEVER_AGAIN = (_TENANT + "\\set n random(1000, 2000000000)\n"
               + _AGGREGATE.format(" AND amount < :n"))
# 4,000 reads, of which a cache of 256 kB holds under 400.
MANY = (_TENANT + "\\set n random(1000, 1199)\n"
        + _AGGREGATE.format(" AND amount < :n"))
INGEST = ("\\set tenant random(101, 1100)\nINSERT INTO facts "
          "(tenant_id, kind, amount) VALUES (:tenant, 1, 1);")

_PROBE = "SELECT count(*), sum(amount) FROM facts WHERE tenant_id = 0"


def pgpool_configuration(setup: Setup, folder: Path, port: int,
                         server_port: int, clients: int) -> str:
    """Pgpool-II has a process and a backend for each client."""
    settings = {
        "backend_clustering_mode": "raw", "load_balance_mode": "off",
        "listen_addresses": HOST, "port": port,
        "unix_socket_directories": folder, "pcp_socket_dir": folder,
        "pcp_listen_addresses": "", "logdir": folder,
        "pid_file_name": folder / "pgpool.pid", "pool_passwd": "",
        "backend_hostname0": HOST, "backend_port0": server_port,
        "num_init_children": clients, "max_pool": 1,
        "sr_check_period": 0, "sr_check_user": USER,
        "memory_cache_enabled": "on", "memqcache_total_size": setup.cache,
        "memqcache_oiddir": folder / "oids"}
    return "".join(f"{key} = '{value}'\n" for key, value in settings.items())


@contextmanager
def probe(pooled: str, direct: str, figures: Figures) -> Iterator[None]:
    """Twice a second, writes past the pooler and reads through it at once."""
    driver = import_module("psycopg2")
    ending = threading.Event()
    stale: list[bool] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            with (closing(driver.connect(pooled)) as near,
                  closing(driver.connect(direct)) as far):
                near.autocommit = far.autocommit = True
                reader, writer = near.cursor(), far.cursor()
                while not ending.wait(0.5):
                    reader.execute(_PROBE)
                    writer.execute("INSERT INTO facts (tenant_id, kind, "
                                   "amount) VALUES (0, 1, 1)")
                    reader.execute(_PROBE)
                    writer.execute(_PROBE)
                    stale.append(reader.fetchall() != writer.fetchall())
        except driver.Error as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join(10)
    if errors or not stale:
        raise Failure(f"the stale-reply probe failed: {errors or 'it hung'}")
    figures["% of probes stale"] = 100 * sum(stale) / len(stale)
