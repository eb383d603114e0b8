"""Configures and starts each pooler, all to the same limits."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGURG

from . import cache, tokens
from .model import CONSOLE, USER, Failure, Setup
from .process import (HOST, Child, accepts, hand_over, run, spawn,
                      unprivileged)

CLIENT_LIMIT = 12000
PIDFILE = "pgbraid.pid"
PGPOOL_CLIENTS = 60


@dataclass(frozen=True)
class Site:
    """Where one pooler runs."""

    folder: Path
    port: int
    metrics_port: int
    server_port: int
    scram_secret: str

    @property
    def key(self) -> Path:
        return self.folder / "tls.key"

    @property
    def certificate(self) -> Path:
        return self.folder / "tls.crt"


@dataclass(frozen=True)
class Pooler:
    name: str  # pgbraid, pgbouncer, odyssey or pgpool.
    program: Path
    version: str

    @staticmethod
    def find(name: str, program: Path) -> "Pooler":
        if not os.access(program, os.X_OK):
            raise Failure(f"cannot run {program}; give its path with --{name}")
        # pgbraid's first line starts with the PgBouncer that it stands for.
        line = run([program, "--version"]).partition("\n")[0]
        numbers = re.findall(r"\d+\.\d+[.\d]*", line) or [""]
        number = numbers[-1 if name == "pgbraid" else 0]
        return Pooler(name, program.resolve(), number)

    @contextmanager
    def start(self, setup: Setup, site: Site) -> Iterator[Child]:
        if setup.tls:
            _make_certificate(site)
        users = site.folder / "userlist.txt"
        users.write_text(f'"{USER}" "{site.scram_secret}"\n')
        file = site.folder / f"{self.name}.conf"
        file.write_text(self._configuration(setup, site, users))
        options = unprivileged() if self.name == "pgbouncer" else {}
        command: list[str | Path] = [self.program, file]
        stop = SIGKILL
        if self.name == "pgpool":  # It must end its own processes.
            command[1:], stop = ["-n", "-F", os.devnull, "-f", file], SIGINT
        with spawn(command, site.folder / f"{self.name}.log", stop,
                   **options) as child:
            child.wait_until(lambda: accepts(site.port), 10)
            yield child

    def _configuration(self, setup: Setup, site: Site, users: Path) -> str:
        if self.name == "odyssey":
            return _odyssey(setup, site)
        if self.name == "pgpool":
            return cache.pgpool_configuration(
                setup, site.folder, site.port, site.server_port,
                PGPOOL_CLIENTS)
        server = f"host={HOST} port={site.server_port} dbname={setup.database}"
        databases = {setup.database: server}
        settings = _shared_settings(setup, site, users)
        if self.name == "pgbraid":
            settings["metrics_port"] = site.metrics_port
            if setup.workers:
                settings["workers"] = setup.workers
            if setup.upgrade:
                settings["pidfile"] = site.folder / PIDFILE
            if setup.sharded:
                databases = {"s0": server, "s1": server,
                             setup.database: "shards=s0,s1 shard_by=ring"}
            if setup.tenant_from:
                databases[setup.database] += (
                    f" tenant_from={setup.tenant_from}")
            if setup.cache:
                databases[setup.database] += cache.DATABASE_KEYS
                settings["cache_size"] = setup.cache
            if setup.tokens:
                databases[setup.database] += " tenant_claim=org"
                settings |= tokens.settings(site.folder)
        elif [int(part) for part in self.version.split(".")[:2]] >= [1, 21]:
            settings["max_prepared_statements"] = 200
        return (_section("databases", databases)
                + _section("pgbouncer", settings))


@contextmanager
def upgrade(old: Child, pidfile: Path, patience: float) -> Iterator[float]:
    """Gives the seconds that it took. The new process ends with the block."""
    def serving() -> int:
        return int(pidfile.read_text())

    started = time.monotonic()
    old.process.send_signal(SIGURG)
    try:
        old.wait_until(lambda: serving() != old.process.pid, patience)
        yield time.monotonic() - started
    finally:
        if serving() != old.process.pid:
            os.kill(serving(), SIGKILL)


def _section(name: str, lines: Mapping[str, object]) -> str:
    return f"[{name}]\n" + "".join(f"{key} = {value}\n"
                                   for key, value in lines.items())


def _make_certificate(site: Site) -> None:
    run(["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt",
         "ec_paramgen_curve:P-256", "-subj", "/CN=localhost", "-days", "1",
         "-keyout", site.key, "-out", site.certificate])
    hand_over(site.key)


def _shared_settings(setup: Setup, site: Site,
                     users: Path) -> dict[str, object]:
    settings: dict[str, object] = {
        "listen_addr": HOST,
        "listen_port": site.port,
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256" if setup.scram else "trust",
        "auth_file": users,
        "stats_users": USER,
        "pool_mode": setup.pool_mode,
        "default_pool_size": setup.pool_size,
        "max_client_conn": CLIENT_LIMIT,
    }
    if setup.tls:
        settings |= {"client_tls_sslmode": "require",
                     "client_tls_key_file": site.key,
                     "client_tls_cert_file": site.certificate}
    return settings


def _odyssey(setup: Setup, site: Site) -> str:
    # As many workers as pgbraid takes by default.
    workers = min(max(len(os.sched_getaffinity(0)) // 2, 1), 8)
    tls = (f'tls "require"\ntls_key_file "{site.key}"\n'
           f'tls_cert_file "{site.certificate}"' if setup.tls else "")
    login = (f'authentication "scram-sha-256"\npassword "{site.scram_secret}"'
             if setup.scram else 'authentication "none"')
    reserve = "yes" if setup.pool_mode == "transaction" else "no"
    return f"""
workers {workers}
client_max {CLIENT_LIMIT}
locks_dir "{site.folder}"
log_format "%t %l %m\\n"
log_to_stdout yes
listen {{
  host "{HOST}"
  port {site.port}
  {tls}
}}
storage "server" {{
  type "remote"
  host "{HOST}"
  port {site.server_port}
}}
storage "console" {{
  type "local"
}}
database "{setup.database}" {{
  user "{USER}" {{
    {login}
    storage "server"
    pool "{setup.pool_mode}"
    pool_size {setup.pool_size}
    pool_discard no
    pool_reserve_prepared_statement {reserve}
  }}
}}
database "{CONSOLE}" {{
  user "{USER}" {{
    authentication "none"
    role "admin"
    storage "console"
    pool "session"
  }}
}}
"""
