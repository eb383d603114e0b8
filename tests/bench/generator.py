"""Runs one load, and reads back its throughput and latencies.

bench_load reports as pgbench does: a progress line each second, a log line
for each transaction, and an orderly end on SIGALRM.
"""

import math
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGALRM

from .model import Figures, Load, Tool
from .process import Child, Command, spawn

PROGRESS = re.compile(r"^progress: ([\d.]+) s, ([\d.]+) tps", re.MULTILINE)


@dataclass(frozen=True)
class Tools:
    pgbench: Path
    load: Path
    relay: Path


@dataclass(frozen=True)
class Window:
    """The measured part of a run, in seconds since the epoch."""

    start: float
    end: float
    transactions: float
    slowest_second: float = 0  # Its transactions.

    @property
    def seconds(self) -> float:
        return self.end - self.start


def percentiles(latencies_ms: list[float]) -> Figures:
    """By nearest rank; none for an empty list."""
    ordered = sorted(latencies_ms)
    return {f"p{rank}_ms": ordered[math.ceil(len(ordered) * rank / 100) - 1]
            for rank in (50, 95, 99) if ordered}


def logged_latencies(log: str, window: Window,
                     counts_lag: bool = False) -> list[float]:
    """Milliseconds from sending to reply, for what ended in `window`."""
    latencies = []
    for line in log.splitlines():
        _, _, elapsed, _, seconds, micros, *lag = map(int, line.split())
        if window.start < seconds + micros / 1e6 <= window.end:
            # Under --rate, pgbench counts the time it ran late too.
            latencies.append((elapsed - (not counts_lag) * sum(lag)) / 1000)
    return latencies


class Generator:
    def __init__(self, child: Child, folder: Path, patience: float) -> None:
        self._child = child
        self._folder = folder
        self._patience = patience

    def _progress(self) -> list[tuple[float, float]]:
        output = self._child.output()
        if "error:" in output:
            raise self._child.failure("failed")
        return [(float(at), float(tps))
                for at, tps in PROGRESS.findall(output)]

    def wait_for_second(self, count: int) -> None:
        for second in range(1, count + 1):
            self._child.wait_until(lambda: len(self._progress()) >= second,
                                   self._patience)

    def window(self, first: int, last: int) -> Window:
        """From the end of second `first` to the end of second `last`."""
        progress = self._progress()
        reports = [(progress[0][0] - 1, 0.0), *progress][first:last + 1]
        return Window(reports[0][0], reports[-1][0], sum(
            (at - before) * tps
            for (before, _), (at, tps) in zip(reports, reports[1:])),
            min(tps for _, tps in reports[1:]))

    def ask_to_end(self) -> None:
        self._child.process.send_signal(SIGALRM)

    def latencies(self, window: Window,
                  counts_lag: bool = False) -> list[float]:
        """Waits for the end that ask_to_end() asked for."""
        try:
            if self._child.process.wait(self._patience) != 0:
                raise self._child.failure("failed")
        except subprocess.TimeoutExpired:
            raise self._child.failure("hung with replies owed") from None
        return [latency for log in self._folder.glob("latency*")
                for latency in logged_latencies(log.read_text(), window,
                                                counts_lag)]


def _pgbench(tools: Tools, load: Load, dsn: str, folder: Path,
             limit: int) -> Command:
    scripts = [f"--builtin={load.builtin}"] if load.builtin else []
    for number, (text, weight) in enumerate(load.mix or [(load.script, 1)]):
        if text:
            (folder / f"{number}.sql").write_text(text)
            scripts.append(f"--file={folder}/{number}.sql@{weight}")
    return [
        tools.pgbench, "--no-vacuum", f"--client={load.clients}",
        f"--protocol={load.protocol}", f"--time={limit}", "--define=turn=0",
        *scripts, "--progress=1", "--progress-timestamp", "--log",
        f"--log-prefix={folder}/latency", f"--sampling-rate={load.sampling}",
        *([f"--rate={load.rate}"] if load.rate else []),
        *(["--connect"] if load.reconnect else []), dsn]


@contextmanager
def generate(tools: Tools, load: Load, dsn: str, folder: Path, seconds: int,
             patience: int) -> Iterator[Generator]:
    """Starts a load that lasts `seconds` at least, and ends by itself."""
    folder.mkdir()
    limit = seconds + 2 * patience
    command: Command
    if load.tool is Tool.COPY:
        command = [tools.load, "copy", dsn, str(load.clients), str(limit),
                   load.script, folder / "latency"]
    elif load.tool is Tool.ORM:
        # Debian's own Python is the one that has Debian's packages.
        command = ["/usr/bin/python3", "-P",
                   Path(__file__).parent / "orm_app.py", dsn,
                   str(load.clients), str(limit), folder / "latency"]
    else:
        command = _pgbench(tools, load, dsn, folder, limit)
    with spawn(command, folder / f"{Path(command[0]).name}.log") as child:
        yield Generator(child, folder, patience)
