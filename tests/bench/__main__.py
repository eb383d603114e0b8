"""Runs the chosen rows in alternating rounds and reports them."""

import argparse
import os
import platform
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from . import chart, move, results, table
from .cluster import Cluster, start_cluster
from .generator import Tools
from .model import Failure
from .options import parse
from .poolers import Pooler
from .results import Result
from .rows import GROUPS
from .trial import Entry, Timing, Trial, entries


def describe_run(options: argparse.Namespace, server: str) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)",
                      Path("/proc/cpuinfo").read_text())
    return {
        "started": time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime()),
        "machine": f"{len(os.sched_getaffinity(0))} cores of "
                   f"{model[1] if model else platform.machine()}",
        "server": f"PostgreSQL {server}",
        "length": f"{options.rounds} x {options.seconds} s",
    }


def compete(options: argparse.Namespace, cluster: Cluster, name: str,
            field: list[Entry], row: dict[str, Result]) -> None:
    """Adds every round of one row to `row`."""
    tools = Tools(options.postgres / "pgbench", options.tools / "bench_load",
                  options.tools / "bench_relay")
    timing = Timing(options.warmup, options.seconds, options.timeout)
    for turn in range(options.rounds):
        # Each round starts with another contender, so that drift favours none.
        first = turn % len(field)
        for entry in field[first:] + field[:first]:
            result = row[entry.label]
            if result.failure:
                continue
            try:
                figures = Trial(cluster, tools, timing, entry).run()
                result.rounds.append(figures)
                outcome = (f"{table.number(figures['tps'])} a second"
                           if "tps" in figures else "done")
            except (Failure, subprocess.TimeoutExpired) as failure:
                outcome = result.failure = str(failure)
            print(f"{name}, round {turn + 1}, {entry.label}: {outcome}",
                  file=sys.stderr)


def measure(options: argparse.Namespace) -> results.Results:
    poolers = [Pooler.find(name, getattr(options, name))
               for name in options.only if name != "direct"]
    measured: results.Results = {}
    with ExitStack() as stack:
        if options.keep:
            folder = options.keep.resolve()
            folder.mkdir(parents=True, exist_ok=True)
        else:
            folder = Path(stack.enter_context(
                tempfile.TemporaryDirectory(prefix="pgbraid-bench-")))
            folder.chmod(0o755)
        cached = any(row.setup.cache for row in options.rows)
        cluster = stack.enter_context(
            start_cluster(options.postgres.resolve(), folder,
                          wal_level="logical" if cached else "replica"))
        server = cluster.sql("SHOW server_version").split()[0]
        run = describe_run(options, server)
        for row in options.rows:
            field = entries(row, poolers, "direct" in options.only)
            if not field:
                continue
            measured[row.name] = {
                entry.label: Result(
                    entry.pooler.version if entry.pooler else "", run)
                for entry in field}
            compete(options, cluster, row.name, field, measured[row.name])
            results.merge(options.json, row.name, measured[row.name])
    return measured


def prepare_process() -> None:
    """Sets what every child inherits, and ends them all on SIGTERM too."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.umask(0o022)
    os.environ["LC_ALL"] = "C"
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def main() -> int:
    options = parse()
    if options.list:
        for group, rows in GROUPS.items():
            print(group, *(f"  {row.name:22}{row.title}" for row in rows),
                  sep="\n")
        return 0
    render = table.summarize if options.summary else table.render
    kept = results.read(options.json)
    if options.chart:
        options.chart.write_text(chart.render(kept))
    if options.report:
        print(render(options.rows, kept))
    if options.chart or options.report:
        return 0
    prepare_process()
    if options.move:
        print(move.measure(options))
        return 0
    measured = measure(options)
    print(render(options.rows, results.read(options.json)))
    # A peer's failure is a finding; only our own fails the command.
    return any(result.failure for row in measured.values()
               for label, result in row.items() if label.startswith("pgbraid"))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
