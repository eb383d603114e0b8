"""The PostgreSQL server that every contender shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from signal import SIGINT

from .model import PASSWORD, USER, Failure, Setup
from .process import HOST, free_ports, hand_over, run, spawn, unprivileged

MAX_CLIENTS = 260

# Nothing runs in the background, so that it decides no row.
SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "max_connections": str(MAX_CLIENTS + 20),
    "shared_buffers": "1280MB",
    "full_page_writes": "off",
    "autovacuum": "off",
    "max_wal_size": "2GB",
    "checkpoint_timeout": "1h",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
}

# pgbench's scale, by database. With 50 branches for 20 backends, most TPC-B
# transactions find their branch unlocked.
SCALES = {"reads": 10, "writes": 50, "schemas": 1}

PREWARM = """SELECT sum(pg_prewarm(oid)) FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"""


class Cluster:
    def __init__(self, programs: Path) -> None:
        self.programs = programs
        self.port, = free_ports(1)
        self._warm: set[str] = set()

    def sql(self, text: str, database: str = "postgres") -> str:
        return run([self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1",
                    self.dsn(database)], input=text)

    def ready(self) -> bool:
        try:
            return self.sql("SELECT 1") == "1"
        except Failure:
            return False

    def scram_secret(self) -> str:
        return self.sql(
            f"SELECT rolpassword FROM pg_authid WHERE rolname = '{USER}'")

    def prepare(self, setup: Setup) -> None:
        """Loads the database if need be, and undoes the last trial's work."""
        database = setup.database
        self._wait_for_disk(False)
        if database == "tracker":  # It is small, and its rows change.
            self.sql("DROP DATABASE IF EXISTS tracker WITH (FORCE)")
            self._load("tracker", "tracker_template")
            self.sql("CREATE DATABASE tracker TEMPLATE tracker_template")
        elif database not in self._warm:
            self._load(database, database)
            self.sql(PREWARM, database)
            self._warm.add(database)
        if database == "writes":
            self.sql("TRUNCATE pgbench_history, events, imports;"
                     "VACUUM pgbench_branches, pgbench_tellers", database)
        if database == "dashboards":
            self.sql("DELETE FROM facts WHERE tenant_id > 100;"
                     "VACUUM facts", database)
        if database != "reads":
            self.sql("CHECKPOINT")
        self._wait_for_disk(setup.durable)

    def _wait_for_disk(self, on: bool) -> None:
        self.sql(f"ALTER SYSTEM SET fsync = {on};"
                 f"ALTER SYSTEM SET synchronous_commit = {on};"
                 "SELECT pg_reload_conf()")

    def _load(self, data: str, database: str) -> None:
        if self.sql(f"SELECT 1 FROM pg_database WHERE datname = '{database}'"):
            return
        # The name is given last, so that an interrupted load is done again.
        self.sql("DROP DATABASE IF EXISTS loading; CREATE DATABASE loading")
        if data in SCALES:
            run([self.programs / "pgbench", "-iq", "-s", str(SCALES[data]),
                 self.dsn("loading")])
        tables = Path(__file__).parent / "data" / f"{data}.sql"
        self.sql(f"""{tables.read_text()}
                 GRANT ALL ON ALL TABLES IN SCHEMA public TO {USER};
                 GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {USER};
                 CREATE EXTENSION pg_prewarm;
                 VACUUM FREEZE ANALYZE""", "loading")
        self.sql(f"ALTER DATABASE loading RENAME TO {database}; CHECKPOINT")

    def dsn(self, database: str) -> str:
        return f"host={HOST} port={self.port} user=postgres dbname={database}"


@contextmanager
def start_cluster(programs: Path, folder: Path,
                  **settings: str) -> Iterator[Cluster]:
    """Serves the cluster in `folder`, creating it if it is not there."""
    data = folder / "data"
    if not (data / "PG_VERSION").exists():
        data.mkdir(exist_ok=True)
        hand_over(data)
        run([programs / "initdb", "-D", data, "-U", "postgres", "-A", "trust",
             "-E", "UTF8", "--no-locale", "--no-sync"], **unprivileged())
    cluster = Cluster(programs)
    command: list[str | Path] = [
        programs / "postgres", "-D", data, "-p", str(cluster.port),
        *(f"--{name}={value}"
          for name, value in (SETTINGS | settings).items())]
    with spawn(command, folder / "postgres.log", SIGINT,
               **unprivileged()) as server:
        server.wait_until(cluster.ready, 120)
        if not cluster.scram_secret():
            cluster.sql("SET password_encryption = 'scram-sha-256';"
                        f"CREATE USER {USER} PASSWORD '{PASSWORD}'")
        yield cluster
