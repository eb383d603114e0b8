"""The headline rows as an SVG bar chart."""

from html import escape

from .model import Failure
from .results import Result, Results, rival
from .rows import HEADLINE, ROWS
from .table import number

WIDTH, MARGIN, BARS_AT, LONGEST_BAR, STEP = 720, 20, 150, 420, 19

# The chart paints its own background, so that it stays legible on a page
# whose theme is not the system's.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .page { fill: #ffffff }
.ours { fill: #0969da } .theirs { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 }
  .ours { fill: #4493f8 } .theirs { fill: #6e7681 }
}"""


def _text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{style}">{escape(words)}</text>'


def _bars(row: dict[str, Result], y: int) -> list[str]:
    """One string for each pooler."""
    rates = {label: result.median.get("tps", 0)
             for label, result in row.items() if label != "direct"}
    peer = rival(row)
    bars = []
    for label, rate in rates.items():
        ours = label == "pgbraid"
        length = rate and LONGEST_BAR * rate / max(rates.values())
        figure = number(rate) if rate else "failed"
        if ours and rate and peer:
            figure += f" ({rate / rates[peer]:.1f}x)"
        bars.append(
            _text(MARGIN, y, f"{label} {row[label].version}")
            + f'<rect x="{BARS_AT}" y="{y - 12}" width="{length:.0f}" '
            f'height="14" rx="2" class="{"ours" if ours else "theirs"}"/>'
            + _text(BARS_AT + length + 8, y, figure, "title" if ours else ""))
        y += STEP
    return bars


def render(results: Results) -> str:
    names = [name for name in HEADLINE if name in results]
    if not names:
        raise Failure("nothing to chart: run one of " + ", ".join(HEADLINE))
    caption = "Transactions a second; longer is better"
    y = MARGIN + 10
    parts = [_text(MARGIN, y, f"{caption}. Each workload has its own scale.")]
    y += STEP
    for name in names:
        y += STEP // 2
        parts.append(_text(MARGIN, y, ROWS[name].title, "title"))
        bars = _bars(results[name], y + STEP)
        parts += bars
        y += STEP * (len(bars) + 1)
    return "\n".join([
        '<svg xmlns="http://www.w3.org/2000/svg" role="img" '
        f'width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}">',
        f"<title>{caption}</title><style>{STYLE}</style>",
        '<rect class="page" width="100%" height="100%" rx="6"/>',
        *parts, "</svg>\n"])
