"""The arithmetic between a run's logs and the published table."""

import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from . import chart, results, rows, table
from .generator import Window, logged_latencies, percentiles
from .results import Result


def finished(*rates: float, run: str = "first") -> Result:
    return Result("1.0", {"started": run}, [{"tps": rate} for rate in rates])


def rendered(row: dict[str, Result]) -> str:
    return table.render(rows.select(["tpcb"]), {"tpcb": row})


class FiguresTest(unittest.TestCase):
    def test_percentiles_are_by_nearest_rank(self) -> None:
        self.assertEqual(percentiles(list(range(200, 0, -1))),
                         {"p50_ms": 100, "p95_ms": 190, "p99_ms": 198})

    def test_latencies_leave_out_warmup_and_schedule_lag(self) -> None:
        log = "0 1 9000 0 99 5\n0 2 2000 0 100 5\n0 3 7000 0 100 9 4000\n"
        self.assertEqual(logged_latencies(log, Window(100, 101, 2)), [2, 3])

    def test_ratio_is_of_medians_to_the_faster_peer(self) -> None:
        self.assertIn("2.00x throughput (odyssey)", rendered({
            "pgbraid": finished(1, 60, 70), "direct": finished(500),
            "pgbouncer": finished(20, 20, 900), "odyssey": finished(30)}))

    def test_a_failed_round_voids_the_others(self) -> None:
        hung = finished(90)
        hung.failure = "hung"
        text = rendered({"pgbraid": finished(60), "pgbouncer": hung})
        self.assertIn("FAILED: hung", text)
        self.assertNotIn("x throughput", text)

    def test_merging_keeps_the_rest_and_marks_mixed_runs(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "results.json"
            results.merge(file, "insert", {"pgbraid": finished(5)})
            results.merge(file, "tpcb", {"pgbraid": finished(1),
                                         "odyssey": finished(10)})
            results.merge(file, "tpcb", {"pgbraid": finished(30, run="later")})
            kept = results.read(file)
        self.assertEqual(kept["insert"], {"pgbraid": finished(5)})
        self.assertIn("3.00x throughput (odyssey, from another run)",
                      rendered(kept["tpcb"]))

    def test_chart_bars_are_in_proportion(self) -> None:
        svg = ElementTree.fromstring(chart.render({"select-simple": {
            "pgbraid": finished(60), "pgbouncer": finished(20)}}))
        widths = {part.get("class"): part.get("width") for part in svg}
        self.assertEqual((widths["ours"], widths["theirs"]), ("420", "140"))
