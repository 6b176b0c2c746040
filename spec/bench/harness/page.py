"""The results on docs/performance.md. Sections that a benchmark did not run keep their figures."""

import re
from pathlib import Path

from .chart import draw_chart
from .process import BenchError
from .report import CONTESTS, PEER_WINS, TABLES, TARGETS, Tables, markdown, tables_of
from .results import Results

SETUP = "Hardware and versions"


def parse_tables(text: str) -> Tables:
    tables = {}
    for heading, body in re.findall(r"^### (.*)\n\n((?:\|.*\n)+)", text, flags=re.M):
        rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in body.splitlines()]
        tables[heading] = [rows[0], *rows[2:]]
    return tables


def merge_rows(old: list[list[str]], new: list[list[str]]) -> list[list[str]]:
    """A new row takes the place of the old one with its name, whatever the sizes in that name."""
    return list({re.sub(r"\b\d[\d,]* ", "", row[0]): row for row in old + new}.values())


def merge(old: Tables, results: Results) -> Tables:
    """The set-up is that of the throughput runs. A section that ran without them has a row of its own there."""
    tables = tables_of(results)
    kept = [section for section in TABLES if not any(case.section == section for case in results.cases)]
    kept_headings = [TABLES[section][0] for section in kept]
    tables |= {heading: old[heading] for heading in kept_headings if heading in old}
    kept_contests = tuple(title for (section, _), title in CONTESTS.items() if section in kept)
    tables[PEER_WINS] += [row for row in old.get(PEER_WINS, []) if row[1].endswith(kept_contests)]
    if kept:
        tables[TARGETS] = merge_rows(old.get(TARGETS, []), tables[TARGETS])

    setup = {part: description for part, description in old.get(SETUP, [])}
    if "throughput" in kept:
        parts = ("Machine", "Neap", "Kafka Streams", "Parallel consumer")
        summary = "; ".join(results.setup[part] for part in parts if part in results.setup)
        setup |= {heading: summary for heading, _, _ in TABLES.values() if heading not in kept_headings}
    else:
        setup = results.setup | {heading: setup[heading] for heading in kept_headings if heading in setup}
    tables[SETUP] = [list(row) for row in ({"Part": "Description"} | setup).items()]
    return tables


def update(results: Results, page: Path) -> None:
    """Rewrites the marked part of the page, and the chart beside it."""
    text = page.read_text()
    marked = re.search(r"<!-- results.*?-->(.*)<!-- end of results -->", text, flags=re.S)
    if not marked:
        raise BenchError(f"{page} has lost its <!-- results --> and <!-- end of results --> marks")
    chart = page.with_suffix(".svg")
    if results.measured("throughput"):
        chart.write_text(draw_chart(results))
    tables = markdown(merge(parse_tables(marked[1]), results))
    body = f"\n\n![Messages per CPU-second, by workload]({chart.name})\n\n{tables}\n\n"
    page.write_text(text[: marked.start(1)] + body + text[marked.end(1) :])
