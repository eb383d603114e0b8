"""Results as a Markdown table."""

from .model import Row
from .results import Result, Results, rival

COLUMNS = {"tps": "Per second", "p50_ms": "p50 ms", "p95_ms": "p95 ms",
           "p99_ms": "p99 ms", "cpu_us": "CPU µs", "memory_mb": "Memory MB"}
RATIOS = {"tps": "throughput", "cpu_us": "CPU", "p99_ms": "p99"}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _ratios(row: dict[str, Result]) -> str:
    label = rival(row)
    if label is None or not row["pgbraid"].median:
        return ""
    ours, theirs = row["pgbraid"].median, row[label].median
    ratios = ", ".join(f"{ours[key] / theirs[key]:.2f}x {word}"
                       for key, word in RATIOS.items()
                       if key in ours and theirs.get(key))
    apart = row["pgbraid"].run != row[label].run
    return f"{ratios} ({label}{', from another run' if apart else ''})"


def _cells(result: Result) -> list[str]:
    median = result.median
    notes = "; ".join(f"{name} {number(value)}"
                      for name, value in median.items() if name not in COLUMNS)
    return [*(number(median[key]) if key in median else "" for key in COLUMNS),
            f"FAILED: {result.failure}" if result.failure else notes]


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split())
                             for cell in cells) + " |"


def render(rows: list[Row], results: Results) -> str:
    lines = [_line(["Workload", "Contender", *COLUMNS.values(), "Notes",
                    "Against the faster peer"]),
             _line(["---"] * 2 + ["--:"] * len(COLUMNS) + ["---"] * 2)]
    runs = []
    for row in rows:
        title = f"{row.title} (`{row.name}`)"
        contenders = results.get(row.name, {})
        for label, result in contenders.items():
            name, comma, variant = label.partition(",")
            lines.append(_line([
                title, f"{name} {result.version}{comma}{variant}",
                *_cells(result),
                _ratios(contenders) if label == "pgbraid" else ""]))
            title = ""
            runs.append("- " + "; ".join(result.run.values()))
    return "\n".join([*lines, "", "Medians. CPU is the pooler's own, for each "
                      "transaction. Runs:", "", *dict.fromkeys(runs)])


def _pair(ours: Result, theirs: Result, key: str) -> str:
    if key not in ours.median or not theirs.median.get(key):
        return ""
    first, second = ours.median[key], theirs.median[key]
    return f"**{first / second:.2f}x** {number(first)} / {number(second)}"


def summarize(rows: list[Row], results: Results) -> str:
    """One line for each row: pgbraid against its fastest rival."""
    lines = [_line(["Workload", "Against", "Per second", "CPU µs", "p99 ms",
                    "Direct, per second"]), _line(["---"] * 6)]
    for row in rows:
        contenders = results.get(row.name, {})
        label = rival(contenders)
        if label is None or "pgbraid" not in contenders:
            continue
        direct = contenders["direct"].median if "direct" in contenders else {}
        lines.append(_line([
            row.title, label.removeprefix("pgbraid, "),
            *(_pair(contenders["pgbraid"], contenders[label], key)
              for key in RATIOS),
            number(direct["tps"]) if "tps" in direct else ""]))
    return "\n".join(lines)
