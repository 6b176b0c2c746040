"""Results as Markdown tables, which also line up in a terminal."""

import math

from .contenders import NAMES
from .plan import LATENCY_RATES, QUIET_RATES
from .results import Case, Results
from .targets import Target, judge

COST = {"per_cpu_second": "Per CPU-second", "cpu_us": "CPU µs each", "per_second": "Per second", "memory_mb": "Peak MB"}

PEER_WINS, TARGETS = "Where a peer wins", "Targets"

Tables = dict[str, list[list[str]]]  # By heading. The first row names the columns.


def percentiles(rates: tuple[int, ...]) -> dict[str, str]:
    return {f"{rank}_ms_at_{rate}": f"{rank} at {rate:,}/s" for rate in sorted(rates) for rank in ("p50", "p99")}


# For each section: its heading, the columns that tell its cases apart, and its figures.
TABLES = {
    "throughput": (
        "Throughput",
        ("Workload", "Contender", "Messages", "Keys"),
        COST | {"first_output_s": "First output, s"},
    ),
    "schemas": ("Avro and Protobuf", ("Workload", "Contender", "Messages", "Keys"), COST),
    "formats": ("The three formats at the same time", ("Workload", "Messages", "Keys"), {"cpu_us": "CPU µs each"}),
    "latency": ("Latency, in milliseconds", ("Contender",), percentiles(LATENCY_RATES)),
    "calls": (
        "Calls to a service that takes 50 ms",
        ("Workload", "Contender", "Messages"),
        {figure: COST[figure] for figure in ("per_second", "cpu_us", "memory_mb")},
    ),
    "repartition": ("Latency through partition_by, in milliseconds", ("Partitions",), percentiles(QUIET_RATES)),
    "idle": ("An idle container", ("Workload", "Partitions"), {"core_percent": "% of a core"}),
    "scaling": ("Scaling", ("Workload", "Messages", "Partitions"), COST),
    "streams": ("The streams API", ("Workload", "Messages", "Keys"), COST),
    "operators": (
        "Operators, with ten times the entries",
        ("Workload", "Entries"),
        {"results": "Results", "cpu_us": "CPU µs a result", "memory_mb": "Peak MB"},
    ),
    "hot-key": (
        "A hot key's longest stall, in milliseconds",
        ("Workload", "Entries"),
        {"gap_ms": "Stall", "unshared_gap_ms": "Less waits for a core", "gap_cpu_ms": "The loop's CPU"},
    ),
    "closing": (
        "Windows that the end of a stream closes",
        ("Workload", "Entries"),
        {"cpu_us": "CPU µs a window", "memory_mb": "Peak MB"},
    ),
    "state": (
        "Large state",
        ("Keys",),
        {"restart_s": "Restart, s", "restore_s": "Full restore, s", "anonymous_mb": "Peak anonymous MB"},
    ),
    "table": ("A large table", ("Keys",), {"first_start_s": "First start, s", "restart_s": "Restart, s"}),
    "reload": (
        "Reload, in milliseconds",
        ("Keys",),
        {"reload_ms": "Reload", "logged_reload_ms": "Pause that Neap logs", "stop_and_start_ms": "Stop and start"},
    ),
    "memory": ("Memory", ("Workload", "Messages", "Partitions"), {"memory_mb": "Peak MB"}),
    "checksums": ("CRC checks", ("Workload", "Messages", "Keys"), COST),
}

# Where a peer is better than Neap by one of these, the report says so.
CONTESTS = {
    ("throughput", "cpu_us"): "CPU per message",
    ("throughput", "per_second"): "messages per second",
    ("throughput", "memory_mb"): "peak memory",
    ("throughput", "first_output_s"): "time to first output",
    ("schemas", "cpu_us"): "CPU µs each",
    ("calls", "per_second"): "calls a second",
    ("calls", "cpu_us"): "CPU µs a call",
    ("calls", "memory_mb"): "peak MB",
    **{("latency", figure): title for figure, title in TABLES["latency"][2].items()},
}


def rounded(value: float) -> str:
    """To three significant digits."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def table(heading: str, rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
    return f"### {heading}\n\n" + "\n".join(lines)


def case_row(case: Case) -> list[str]:
    _, columns, figures = TABLES[case.section]
    labels = {
        "Workload": case.workload,
        "Contender": NAMES[case.contender],
        "Messages": f"{case.messages:,}",
        "Keys": f"{case.keys:,}",
        "Entries": f"{case.keys:,}",
        "Partitions": str(case.partitions),
    }
    row = [labels[column] for column in columns]
    for figure in figures:
        spread = f" ±{case.spread(figure):.0%}" if len(case.runs) > 1 else ""
        row.append(rounded(case.median(figure)) + spread if case.runs else "failed")
    return row


def target_row(target: Target) -> list[str]:
    bounds = (("at least", target.at_least), ("at most", target.at_most))
    aim = ", ".join(f"{word} {bound:,g}{target.unit}" for word, bound in bounds if bound is not None)
    return [target.claim, rounded(target.value) + target.unit, aim, "met" if target.met else "short"]


def peer_wins(results: Results) -> list[list[str]]:
    rows = []
    for (section, figure), title in CONTESTS.items():
        for peer in results.measured(section):
            neap = results.find(section, peer.workload)
            if not neap or peer.contender in ("neap", "floor"):
                continue
            theirs, ours = peer.median(figure), neap.median(figure)
            if theirs > ours if figure == "per_second" else theirs < ours:
                rows.append([NAMES[peer.contender], f"{peer.workload}: {title}", rounded(theirs), rounded(ours)])
    return rows


def tables_of(results: Results) -> Tables:
    tables = {
        heading: [[*columns, *figures.values()], *(case_row(case) for case in results.cases if case.section == section)]
        for section, (heading, columns, figures) in TABLES.items()
    }
    tables[PEER_WINS] = [["Peer", "Figure", "The peer's", "Neap's"], *peer_wins(results)]
    tables[TARGETS] = [["Measure", "Result", "Target", "Verdict"], *map(target_row, judge(results))]
    return tables


def markdown(tables: Tables) -> str:
    return "\n\n".join(table(heading, rows) for heading, rows in tables.items() if len(rows) > 1)
