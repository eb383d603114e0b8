"""The command line."""

import argparse
from pathlib import Path

from . import rows

CONTENDERS = ("pgbraid", "pgbouncer", "odyssey", "pgpool", "direct")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not 1 or more")
    return int(text)


def parse() -> argparse.Namespace:
    build = Path(__file__).resolve().parents[2] / "build"
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Compare pgbraid with a direct connection and other "
        "poolers on a throwaway PostgreSQL. Prints a Markdown table.")
    add = parser.add_argument
    add("--list", action="store_true", help="name the rows and groups")
    add("--rows", type=_names, default=[], metavar="A,B",
        help="rows or groups to run (default: all)")
    add("--only", type=_names, default=[], metavar="A,B",
        help="contenders to run, of " + ", ".join(CONTENDERS))
    for name, default, meaning in (
            ("rounds", 3, "trials of each contender on each row"),
            ("seconds", 5, "measured seconds in a trial"),
            ("warmup", 1, "seconds of load before those"),
            ("timeout", 15, "seconds without progress that count as a hang")):
        add(f"--{name}", type=_positive, default=default, metavar="N",
            help=f"{meaning} (default: {default})")
    add("--pgbraid", type=Path, default=build / "pgbraid", metavar="PATH",
        help="default: build/pgbraid, built first")
    add("--pgbouncer", type=Path, default=Path("/usr/sbin/pgbouncer"),
        metavar="PATH", help="default: Debian's")
    add("--pgpool", type=Path, default=Path("/usr/sbin/pgpool"),
        metavar="PATH", help="for the cache's rows (default: Debian's)")
    add("--odyssey", type=Path, metavar="PATH", help="default: left out")
    add("--postgres", type=Path, default=Path("/usr/lib/postgresql/15/bin"),
        metavar="DIR", help="PostgreSQL's programs (default: Debian's 15)")
    add("--tools", type=Path, default=build / "tests" / "bench", metavar="DIR",
        help="where bench_load and bench_relay are (default: built first)")
    add("--keep", type=Path, metavar="DIR",
        help="keep the loaded cluster here, and use it again next time")
    add("--json", type=Path, default=build / "bench.json", metavar="FILE",
        help="merge the results into this file (default: build/bench.json)")
    add("--move", type=_positive, nargs="?", const=1_000_000, metavar="ROWS",
        help="instead of the rows, time `pgbraid move` (default: a million)")
    add("--report", action="store_true",
        help="run nothing: print the table from the JSON file")
    add("--summary", action="store_true",
        help="print one line for each row, against the fastest rival")
    add("--chart", type=Path, metavar="FILE.svg",
        help="run nothing: draw the headline rows from the JSON file")

    options = parser.parse_args()
    try:
        options.rows = rows.select(options.rows)
    except ValueError as error:
        parser.error(str(error))
    for name in options.only:
        if name not in CONTENDERS:
            parser.error(f"--only takes {', '.join(CONTENDERS)}, not {name!r}")
    if "odyssey" in options.only and not options.odyssey:
        parser.error("--only odyssey needs --odyssey PATH")
    options.only = options.only or [
        name for name in CONTENDERS if name != "odyssey" or options.odyssey]
    if not any(row.setup.cache and not row.twin for row in options.rows):
        options.only = [name for name in options.only if name != "pgpool"]
    return options
