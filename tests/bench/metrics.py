"""What pgbraid says about a trial in /metrics."""

from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from .model import Failure, Figures
from .process import HOST

REQUESTS = "pgbouncer_stats_totals_queries_pooled_total"
SHARES = {
    "% of requests batched": "pgbraid_batched_reads_total",
    "% of requests cached": "pgbraid_cache_hits_total",
    "% of requests merged": "pgbraid_merged_writes_total",
    "% of requests scrubbed": "pgbraid_scrubs_total",
    "% of requests that moved a backend": "pgbraid_backend_moves_total",
}


def scrape(port: int) -> bytes:
    try:
        with closing(HTTPConnection(HOST, port, timeout=10)) as connection:
            connection.request("GET", "/metrics")
            response = connection.getresponse()
            if response.status != 200:
                raise Failure(f"/metrics answered {response.status}")
            return response.read()
    except (OSError, HTTPException) as error:
        raise Failure(f"/metrics: {error}") from None


def shares(page: bytes) -> Figures:
    """Over the pooler's whole life, warm-up included."""
    totals: Figures = defaultdict(float)
    for line in page.decode().splitlines():
        if line and not line.startswith("#"):
            series, value = line.rsplit(" ", 1)
            totals[series.partition("{")[0]] += float(value)
    figures = {label: 100 * totals[name] / totals[REQUESTS]
               for label, name in SHARES.items()
               if totals[name] and totals[REQUESTS]}
    if totals["pgbraid_cache_up"]:
        figures["kB cached"] = totals["pgbraid_cache_bytes"] / 1024
        figures["kB of feed lag"] = (
            totals["pgbraid_cache_feed_lag_bytes"] / 1024)
    return figures
