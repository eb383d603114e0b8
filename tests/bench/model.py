"""The vocabulary of the benchmark."""

from dataclasses import dataclass
from enum import Enum, auto

# What one trial measured, by name, such as "tps" or "p99_ms".
Figures = dict[str, float]
# pgbench scripts, each with its weight.
Mix = tuple[tuple[str, int], ...]

USER = "bench"
PASSWORD = "bench"
CONSOLE = "pgbouncer"


class Failure(Exception):
    """A program would not start, reported an error or stopped answering."""


class Tool(Enum):
    PGBENCH = auto()
    COPY = auto()  # pgbench cannot run COPY.
    SCRAPE = auto()  # GET /metrics.
    ORM = auto()  # orm_app.py.


@dataclass(frozen=True)
class Load:
    """A group of clients that all do the same."""

    script: str = ""  # A pgbench script, or the COPY statement.
    builtin: str = ""  # One of pgbench's own scripts instead.
    mix: Mix = ()  # Or several scripts.
    tool: Tool = Tool.PGBENCH
    protocol: str = "simple"
    clients: int = 200
    rate: int = 0  # Transactions a second over all clients; 0 is flat out.
    # With a rate, latency counts from when a transaction was due. Otherwise it
    # counts from when it was sent.
    counts_lag: bool = False
    reconnect: bool = False
    direct: bool = False  # It goes round the pooler, as a migration may.
    console: bool = False
    # The share of latencies logged. Logging all of a fast load would take
    # CPU from the programs being measured.
    sampling: float = 0.05
    name: str = ""  # Labels the figures of a load that runs beside the first.
    hold_ms: int = 0  # How long a transaction sleeps on its backend.


@dataclass(frozen=True)
class Setup:
    """How the pooler is configured and what stands around it."""

    database: str = "reads"  # A file in data/.
    pool_mode: str = "transaction"
    pool_size: int = 20
    scram: bool = False
    tls: bool = False
    delay_us: int = 0  # Added to each round trip to the server.
    idle_clients: int = 0
    durable: bool = False  # Commits wait for the disk.
    seconds: int = 0  # How long to measure, if that is part of the row.
    # The first load starts this many seconds after the others, and is
    # measured from its first second.
    lead_in: int | None = None
    cache: str = ""  # The size of the result cache, where there is one.
    # Only pgbraid has the rest.
    workers: int = 0
    tenant_from: str = ""
    sharded: bool = False
    upgrade: bool = False  # It is upgraded after the warm-up.
    tokens: bool = False  # Tenants come from tokens; for the tracker only.


@dataclass(frozen=True)
class Twin:
    """A second pgbraid, set up differently, that stands in for the peers."""

    label: str
    setup: Setup
    loads: tuple[Load, ...] = ()  # If they differ too.


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    # The first load is the one reported; the others run beside it.
    loads: tuple[Load, ...]
    setup: Setup = Setup()
    # What the peers run instead, where `loads` would give them wrong results.
    peer_loads: tuple[Load, ...] = ()
    twin: Twin | None = None
