"""One contender, freshly started, on one row."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from . import cache, metrics, tokens
from .cluster import MAX_CLIENTS, Cluster
from .generator import Generator, Tools, generate, percentiles
from .model import (CONSOLE, PASSWORD, USER, Failure, Figures, Load, Row,
                    Setup, Tool)
from .poolers import PIDFILE, Pooler, Site, upgrade
from .process import HOST, Child, accepts, free_ports, run, spawn


@dataclass(frozen=True)
class Timing:
    warmup: int  # Seconds of load before measuring; 1 or more.
    seconds: int
    patience: int  # Seconds without progress that count as a hang.


@dataclass(frozen=True)
class Entry:
    """A contender as it is entered for one row."""

    label: str
    pooler: Pooler | None  # None connects directly.
    setup: Setup
    loads: tuple[Load, ...]


def entries(row: Row, poolers: list[Pooler], direct: bool) -> list[Entry]:
    """Those of the contenders that `row` applies to."""
    scrapes = any(load.tool is Tool.SCRAPE for load in row.loads)
    found = []
    for pooler in poolers:
        entry = Entry(pooler.name, pooler, row.setup, row.loads)
        if pooler.name == "pgbraid":
            found.append(entry)
            if row.twin:
                found.append(replace(entry, label=f"pgbraid, {row.twin.label}",
                                     setup=row.twin.setup,
                                     loads=row.twin.loads or row.loads))
        elif pooler.name == "pgpool" and not row.setup.cache:
            continue
        elif not (row.twin or scrapes or row.setup.upgrade):
            found.append(replace(entry, loads=row.peer_loads or row.loads))
    clients = row.setup.idle_clients + sum(load.clients for load in row.loads)
    # The server has neither TLS, passwords nor a console.
    about_pooler = (row.twin or scrapes or row.setup.tls or row.setup.scram
                    or any(load.console for load in row.loads))
    if direct and clients <= MAX_CLIENTS and not about_pooler:
        found.append(Entry("direct", None, row.setup, row.loads))
    return found


class Trial:
    def __init__(self, cluster: Cluster, tools: Tools, timing: Timing,
                 entry: Entry) -> None:
        self._cluster = cluster
        self._tools = tools
        self._timing = replace(
            timing, seconds=entry.setup.seconds or timing.seconds,
            warmup=timing.warmup if entry.setup.lead_in is None else 0)
        self._entry = entry
        self._setup = entry.setup
        self._running = ExitStack()
        self._port = cluster.port  # Where the next layer connects.
        self._pooler: Child | None = None

    def run(self) -> Figures:
        """Raises Failure if the contender reports an error or hangs."""
        self._cluster.prepare(self._setup)
        with self._running:
            folder = Path(self._running.enter_context(
                tempfile.TemporaryDirectory(prefix="pgbraid-trial-")))
            folder.chmod(0o755)
            if self._setup.delay_us:
                self._start_relay(folder)
            metrics_port = self._start_pooler(folder)
            figures = self._connect_idle_clients(folder)
            loads = self._entry.loads
            if loads and loads[0].tool is Tool.SCRAPE:
                figures |= self._scrape(metrics_port)
            elif self._setup.upgrade and self._pooler:
                figures = self._upgrade(self._pooler, folder)
            elif loads:
                with ExitStack() as probing:
                    if self._setup.database == "dashboards":
                        probing.enter_context(cache.probe(
                            self._dsn(), self._dsn(direct=True), figures))
                    figures |= self._drive(folder)
                if metrics_port:
                    figures |= metrics.shares(metrics.scrape(metrics_port))
            elif self._pooler:
                figures["memory_mb"] = self._pooler.resident_bytes() / 1e6
        return figures

    def _dsn(self, console: bool = False, direct: bool = False) -> str:
        port = self._cluster.port if direct else self._port
        return (f"host={HOST} port={port} user={USER} "
                f"password={PASSWORD} gssencmode=disable "
                f"dbname={CONSOLE if console else self._setup.database} "
                f"sslmode={'require' if self._setup.tls else 'disable'}")

    def _start_relay(self, folder: Path) -> None:
        port, = free_ports(1)
        relay = self._running.enter_context(spawn(
            [self._tools.relay, str(port), str(self._port),
             str(self._setup.delay_us)], folder / "relay.log"))
        relay.wait_until(lambda: accepts(port), 10)
        self._port = port

    def _start_pooler(self, folder: Path) -> int:
        """Returns the port of /metrics, or 0 if the contender has none."""
        pooler = self._entry.pooler
        if pooler is None:
            return 0
        port, metrics_port = free_ports(2)
        site = Site(folder, port, metrics_port, self._port,
                    self._cluster.scram_secret())
        self._pooler = self._running.enter_context(
            pooler.start(self._setup, site))
        if self._setup.tokens:
            database = self._setup.database
            self._cluster.sql(
                tokens.installation(pooler.program, folder, database),
                database)
        self._port = site.port
        return site.metrics_port if pooler.name == "pgbraid" else 0

    def _connect_idle_clients(self, folder: Path) -> Figures:
        count = self._setup.idle_clients
        if not count or not self._pooler:
            return {}
        # The first client pays for the pool and its backend.
        run([self._cluster.programs / "psql", "-Xc", "SELECT 1", self._dsn()],
            timeout=self._timing.patience)
        before = self._pooler.resident_bytes()
        limit = 6 * self._timing.patience
        lifetime = 2 * limit + self._timing.warmup + self._timing.seconds
        idle = self._running.enter_context(spawn(
            [self._tools.load, "idle", self._dsn(), str(count), str(lifetime)],
            folder / "bench_load.log"))
        idle.wait_until(lambda: "ready" in idle.output(), limit)
        grown = self._pooler.resident_bytes() - before
        # With few clients, the growth is lost in whole pages and slabs.
        return {"bytes per idle client": grown / count} if count > 1000 else {}

    def _cpu_seconds(self) -> float:
        return self._pooler.cpu_seconds() if self._pooler else 0

    def _cost(self, cpu_seconds: float, transactions: float) -> Figures:
        # Pgpool-II does its work in other processes.
        pooler = self._entry.pooler
        if not self._pooler or (pooler and pooler.name == "pgpool"):
            return {}
        return {"cpu_us": cpu_seconds * 1e6 / transactions,
                "memory_mb": self._pooler.resident_bytes() / 1e6}

    def _scrape(self, port: int) -> Figures:
        latencies = []
        cpu = self._cpu_seconds()
        start = now = time.monotonic()
        while now < start + self._timing.seconds:
            metrics.scrape(port)
            before, now = now, time.monotonic()
            latencies.append((now - before) * 1000)
        return ({"tps": len(latencies) / (now - start)}
                | percentiles(latencies)
                | self._cost(self._cpu_seconds() - cpu, len(latencies)))

    def _generate(self, load: Load, folder: Path) -> Generator:
        timing = self._timing
        return self._running.enter_context(generate(
            self._tools, load, self._dsn(load.console, load.direct), folder,
            timing.warmup + timing.seconds, timing.patience))

    def _upgrade(self, old: Child, folder: Path) -> Figures:
        load, = self._entry.loads
        warmup = self._timing.warmup
        last = warmup + self._timing.seconds
        main = self._generate(load, folder / "main")
        main.wait_for_second(warmup)
        seconds = self._running.enter_context(
            upgrade(old, folder / PIDFILE, self._timing.patience))
        main.wait_for_second(last)
        listed = run([self._cluster.programs / "psql", "-XAtc", "SHOW CLIENTS",
                      self._dsn(console=True)], timeout=self._timing.patience)
        if len(listed.splitlines()) <= self._setup.idle_clients + load.clients:
            raise Failure("the upgrade has lost clients")
        window = main.window(warmup, last)
        main.ask_to_end()
        latencies = main.latencies(window, load.counts_lag)
        return percentiles(latencies) | {
            "tps": window.transactions / window.seconds,
            "longest wait, ms": max(latencies), "upgrade, ms": seconds * 1000}

    def _drive(self, folder: Path) -> Figures:
        first, *beside = self._entry.loads
        warmup = self._timing.warmup
        last = warmup + self._timing.seconds
        # These are counted from their logs, so they log everything.
        others = [self._generate(replace(load, sampling=1), folder / load.name)
                  for load in beside]
        for generator in others:
            generator.wait_for_second(self._setup.lead_in or 0)
        main = self._generate(first, folder / "main")

        main.wait_for_second(warmup)
        cpu, started = self._cpu_seconds(), time.monotonic()
        main.wait_for_second(last)
        busy = (self._cpu_seconds() - cpu) / (time.monotonic() - started)
        window = main.window(warmup, last)
        if window.transactions == 0:
            raise Failure("hung: no transaction finished")
        for generator in (main, *others):
            generator.ask_to_end()

        figures = {"tps": window.transactions / window.seconds}
        figures |= percentiles(main.latencies(window, first.counts_lag))
        if self._setup.seconds:
            figures["slowest second"] = window.slowest_second
        transactions = window.transactions
        for load, generator in zip(beside, others):
            count = len(generator.latencies(window))
            transactions += count
            figures[f"{load.name}: tps"] = count / window.seconds
            if self._pooler and load.hold_ms:
                figures[f"{load.name}: % of pool"] = (
                    count * load.hold_ms / 10
                    / window.seconds / self._setup.pool_size)
        return figures | self._cost(busy * window.seconds, transactions)
