"""`pgbraid move` beside plain COPY, and under an application's requests."""

import argparse
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from signal import SIGQUIT

from .cluster import Cluster, start_cluster
from .frameworks import django
from .model import USER, Failure, Setup
from .process import HOST, accepts, free_ports, run, spawn

# The tenant of the million rows, and the small one whose move shows what the
# command's memory is without them.
LARGE, SMALL = 1, 2

_EVENTS = """CREATE TABLE events (
  tenant_id bigint, id bigint, kind text, payload jsonb, at timestamptz,
  PRIMARY KEY (tenant_id, id))"""

# The tracker's primary keys lack the tenant, so the move would ask for this.
_PUBLISHABLE = """SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL',
  oid::regclass) FROM pg_class WHERE relkind IN ('r', 'p')
  AND relnamespace = 'public'::regnamespace \\gexec"""
_EMPTY = """SELECT 'TRUNCATE ' || string_agg(attrelid::regclass::text, ', ')
  FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
  WHERE attname = 'tenant_id' AND relkind = 'r' \\gexec"""


class Shards:
    """Two servers, and the file of a pooler that has everyone on the first."""

    def __init__(self, options: argparse.Namespace, folder: Path,
                 stack: ExitStack) -> None:
        self.options = options
        self.folder = folder
        self.port, = free_ports(1)
        self.servers: list[Cluster] = []
        for name in ("s0", "s1"):
            (folder / name).mkdir()
            self.servers.append(stack.enter_context(start_cluster(
                options.postgres.resolve(), folder / name,
                wal_level="logical", shared_buffers="256MB")))

    def ini(self, database: str) -> Path:
        path = self.folder / f"{database}.ini"
        lines = "".join(
            f"s{n} = host={HOST} port={server.port} dbname={database} "
            f"user={USER}\n"
            for n, server in enumerate(self.servers))
        path.write_text(
            f"[databases]\n{lines}app = shards=s0,s1:0 "
            "tenant_from=app.tenant_id tenant_column=tenant_id "
            "tenant_type=bigint replication_user=postgres\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n")
        return path

    def move(self, database: str, tenant: int) -> tuple[str, float]:
        """Gives the command's output, and its peak memory in MB."""
        command = [self.options.pgbraid, "move", self.ini(database), "app",
                   str(tenant), "s1"]
        peak = 0
        with spawn(command, self.folder / "move.log") as mover:
            status = Path(f"/proc/{mover.process.pid}/status")
            while mover.process.poll() is None:
                if seen := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
                    peak = int(seen[1])
                time.sleep(0.02)
            if mover.process.returncode != 0:
                raise mover.failure("failed")
            return mover.output(), peak / 1024


def _beside_copy(shards: Shards, rows: int) -> list[str]:
    source, target = shards.servers
    for server in shards.servers:
        server.sql(_EVENTS)
    for tenant, count in ((LARGE, rows), (SMALL, rows // 100)):
        source.sql(f"""INSERT INTO events SELECT {tenant}, n, md5(n::text),
            jsonb_build_object('n', n), now()
            FROM generate_series(1, {count}) n""")
    source.sql("VACUUM FREEZE ANALYZE; CHECKPOINT")

    psql = shards.options.postgres / "psql"
    began = time.monotonic()
    with subprocess.Popen(
            [psql, "-X", source.dsn("postgres"), "-c",
             f"COPY (SELECT * FROM events WHERE tenant_id = {LARGE}) "
             "TO STDOUT"], stdout=subprocess.PIPE) as reader:
        run([psql, "-X", target.dsn("postgres"), "-c",
             "COPY events FROM STDIN"], stdin=reader.stdout)
    plain = time.monotonic() - began
    target.sql("TRUNCATE events; CHECKPOINT")

    # PostgreSQL 15 starts a subscription's worker at most every 5 s.
    time.sleep(max(0.0, 5 - plain))
    began = time.monotonic()
    output, memory = shards.move("postgres", LARGE)
    whole = time.monotonic() - began
    copy = float(re.findall(r"rows, in ([\d.]+) s", output)[0])
    _, least_memory = shards.move("postgres", SMALL)
    return [
        f"| Plain COPY of {rows:,} rows, psql to psql | {plain:.1f} s |",
        f"| The move's copy | {copy:.1f} s |",
        f"| The whole move | {whole:.1f} s, {plain / whole:.2f}x the rate |",
        f"| Its peak memory, and with {rows // 100:,} rows "
        f"| {memory:.1f} MB, {least_memory:.1f} MB |"]


def _under_load(shards: Shards, tenant: int = 7) -> list[str]:
    for server in shards.servers:
        server.prepare(Setup(database="tracker", durable=True))
        server.sql(_PUBLISHABLE, "tracker")
    shards.servers[1].sql(_EMPTY, "tracker")
    scripts = []
    for number, (text, weight) in enumerate(django(writes=True)):
        (shards.folder / f"{number}.sql").write_text(text)
        scripts.append(f"--file={shards.folder}/{number}.sql@{weight}")

    with spawn([shards.options.pgbraid, shards.ini("tracker")],
               shards.folder / "pgbraid.log", SIGQUIT) as pooler:
        pooler.wait_until(lambda: accepts(shards.port), 15)
        with spawn([shards.options.postgres / "pgbench", "-n", "-c", "20",
                    "-R", "500", "-T", "10", "-D", "turn=0", *scripts,
                    f"host={HOST} port={shards.port} user={USER} dbname=app"],
                   shards.folder / "pgbench.log") as load:
            time.sleep(2)
            output, _ = shards.move("tracker", tenant)
            load.check_alive()
            if load.process.wait() != 0:
                raise load.failure("failed")
            failed = re.findall(r"failed transactions: (\d+)", load.output())
    pauses = " and ".join(re.findall(r"pause of (\d+) ms", output))
    return [f"| Pauses under 500 Django requests a second | {pauses} ms |",
            f"| Requests that failed | {failed[0]} |"]


def measure(options: argparse.Namespace) -> str:
    """Gives a Markdown table."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(
            tempfile.TemporaryDirectory(prefix="pgbraid-bench-")))
        folder.chmod(0o755)
        shards = Shards(options, folder, stack)
        if int(shards.servers[0].sql("SHOW server_version_num")) < 150000:
            raise Failure("a move needs PostgreSQL 15 or later")
        rows = _beside_copy(shards, options.move) + _under_load(shards)
    return "\n".join(["| Moving a tenant | Result |", "|---|---|", *rows])
