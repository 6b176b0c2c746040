"""Messages per CPU-second as an SVG bar chart: a group for each workload, a bar for each contender."""

from html import escape
from itertools import groupby

from .contenders import NAMES
from .process import BenchError
from .results import Results

WIDTH, BARS_X, LONGEST_BAR, ROW = 760, 250, 420, 18
COLORS = {"neap": "#0b6e99", "floor": "#c9ced4"}
PEER_COLOR = "#8a939e"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def draw_chart(results: Results) -> str:
    cases = results.measured("throughput")
    if not cases:
        raise BenchError("these results have no throughput figures to draw")
    scale = LONGEST_BAR / max(case.median("per_cpu_second") for case in cases)
    title = "Messages per CPU-second (longer is better)"
    shapes, y = [text(16, 28, title, 'font-size="16" font-weight="bold"')], 48
    for workload, group in groupby(cases, lambda case: case.workload):
        shapes.append(text(16, y + 12, workload, 'font-weight="bold"'))
        for case in group:
            rate = case.median("per_cpu_second")
            color = COLORS.get(case.contender, PEER_COLOR)
            shapes += [
                text(BARS_X - 8, y + 12, NAMES[case.contender], 'text-anchor="end"'),
                f'<rect x="{BARS_X}" y="{y + 1}" width="{rate * scale:.1f}" height="{ROW - 4}" fill="{color}"/>',
                text(BARS_X + rate * scale + 6, y + 12, f"{round(rate, -3):,.0f}"),
            ]
            y += ROW
        y += 14
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}"'
            ' font-family="sans-serif" font-size="12" fill="#1f2328" role="img">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
