"""What Neap aims for, judged from the medians of one benchmark. A target with a missing side is left out."""

import math
import statistics
from dataclasses import dataclass
from itertools import groupby

from .plan import FORMATS, WORKLOADS
from .results import Case, Results


@dataclass(frozen=True)
class Target:
    claim: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least or -math.inf) <= self.value <= (math.inf if self.at_most is None else self.at_most)


Side = tuple[Case | None, str]


def paired_ratio(top: Case, bottom: Case, figure: str) -> float:
    """Of two cases that ran at the same time."""
    return statistics.median(one[figure] / two[figure] for one, two in zip(top.runs, bottom.runs, strict=True))


class Judge:
    def __init__(self, results: Results) -> None:
        self.find, self.measured = results.find, results.measured
        self.targets: list[Target] = []

    def ratio(self, claim: str, top: Side, bottom: Side, low: float | None = None, high: float | None = None) -> None:
        if top[0] and bottom[0]:
            self.targets.append(Target(claim, top[0].median(top[1]) / bottom[0].median(bottom[1]), "x", low, high))

    def limit(self, claim: str, side: Side, unit: str, high: float) -> None:
        if side[0]:
            self.targets.append(Target(claim, side[0].median(side[1]), unit, at_most=high))

    def throughput(self) -> None:
        def cost(workload: str, contender: str = "neap", figure: str = "cpu_us") -> Side:
            return self.find("throughput", workload, contender), figure

        floor = cost("forward", "floor")
        self.ratio("forward: CPU per message, to the C loop's (required)", cost("forward"), floor, high=1.5)
        self.ratio("forward: CPU per message, to the C loop's (tuned)", cost("forward"), floor, high=1.25)
        self.ratio("filter: CPU per message, to the C loop's", cost("filter"), floor, high=3)
        for name, workload in WORKLOADS.items():
            claim = f"{name}: messages per CPU-second, to Kafka Streams'"
            self.ratio(claim, cost(name, "kafka-streams"), cost(name), low=2 if workload.has_state else 1)
        for name in [name for name in WORKLOADS if name != "forward"]:
            self.ratio(f"{name}: messages per CPU-second, to Quix Streams'", cost(name, "quix"), cost(name), low=5)
        for what, figure, times in (("peak memory", "memory_mb", 8), ("time to first output", "first_output_s", 5)):
            theirs, ours = cost("count", "kafka-streams", figure), cost("count", "neap", figure)
            self.ratio(f"count: Kafka Streams' {what}, to Neap's", theirs, ours, low=times)

    def schemas(self) -> None:
        def cost(workload: str, contender: str = "neap") -> Side:
            return self.find("schemas", workload, contender), "cpu_us"

        for base in (WORKLOADS["filter"], WORKLOADS["count"]):
            on_json, *framed = (base.in_format(format).name for format in FORMATS)
            for name in framed:
                ours, theirs = self.find("formats", name), self.find("formats", on_json)
                if ours and theirs:
                    ratio = paired_ratio(ours, theirs, "cpu_us")
                    self.targets.append(Target(f"{name}: CPU per message, to JSON's", ratio, "x", at_most=1))
                claim = f"{name}: messages per CPU-second, to Kafka Streams'"
                self.ratio(claim, cost(name, "kafka-streams"), cost(name), low=2 if base.has_state else 1)

    def latency(self) -> None:
        neap = self.find("latency", "forward")
        for contender, whose, allowed_ms in (("floor", "the C loop's", 2), ("kafka-streams", "Kafka Streams'", 0)):
            if neap and (peer := self.find("latency", "forward", contender)):
                excess = neap.median("p99_ms_at_100") - peer.median("p99_ms_at_100")
                self.targets.append(Target(f"p99 at 100 a second, less {whose}", excess, " ms", at_most=allowed_ms))
        quiet = self.find("repartition", "partition_by")
        self.limit("A quiet stream through partition_by: median latency", (quiet, "p50_ms_at_10"), " ms", 100)
        self.limit("CPU of an idle container, of one core", (self.find("idle", "count"), "core_percent"), "%", 1)

    def calls(self) -> None:
        serial = self.find("calls", "serial"), "per_second"
        for workload in ("a million keys", "a thousand keys"):
            if case := self.find("calls", workload):
                claim = f"Calls, {workload}: messages a second"
                self.targets.append(Target(claim, case.median("per_second"), "", at_least=4000))
                self.ratio(f"{claim}, to a serial run's", (case, "per_second"), serial, low=200)

    def scaling(self) -> None:
        base = self.find("scaling", "count")
        for what in ("messages", "partitions"):
            larger = self.find("scaling", f"count, 10x {what}")
            self.ratio(f"Ten times the {what}: CPU per message", (larger, "cpu_us"), (base, "cpu_us"), 0.75, 1.25)
        longer = self.find("scaling", "count, 10x messages")
        self.ratio("Ten times the messages: peak memory", (longer, "memory_mb"), (base, "memory_mb"), high=1.1)

    def streams(self) -> None:
        def cost(workload: str) -> Side:
            return self.find("streams", workload), "cpu_us"

        claim = "Streams API: CPU per message, to a task's"
        self.ratio(claim, cost("filter, streams API"), cost("filter, by hand"), high=1.25)
        claim = "Ten times the open windows: CPU per message"
        self.ratio(claim, cost("window, 10x open windows"), cost("window"), high=2)

    def operators(self) -> None:
        for name, cases in groupby(self.measured("operators"), lambda case: case.workload):
            small, *larger = cases
            for large in larger:
                self.ratio(
                    f"Ten times the entries ({name}): CPU per result", (large, "cpu_us"), (small, "cpu_us"), high=2
                )
        for case in self.measured("hot-key"):
            self.limit(f"Stall at a key with {case.keys:,} entries ({case.workload})", (case, "gap_ms"), " ms", 100)
        for case in self.measured("closing"):
            self.limit(f"Peak memory as {case.keys:,} windows close, {case.workload}", (case, "memory_mb"), " MB", 200)

    def state(self) -> None:
        small, large = self.find("state", "small"), self.find("state", "large")
        keys = f"{large.keys:,} keys" if large else ""
        self.limit(f"Anonymous memory with {keys}", (large, "anonymous_mb"), " MB", 256)
        self.ratio(f"Full restore of {keys}, to a restart", (large, "restore_s"), (large, "restart_s"), low=20)
        self.ratio("Ten times the keys: time to restore", (large, "restore_s"), (small, "restore_s"), high=15)

    def table(self) -> None:
        if table := self.find("table", "lookup"):
            claim = f"First start with a table of {table.keys:,} rows, to a restart"
            self.ratio(claim, (table, "first_start_s"), (table, "restart_s"), low=20)

    def reload(self) -> None:
        small, large = self.find("reload", "small"), self.find("reload", "large")
        keys = f"{large.keys:,} keys" if large else ""
        self.ratio("Stop and start, to a reload", (small, "stop_and_start_ms"), (small, "reload_ms"), low=20)
        self.limit("A reload's pause", (small, "reload_ms"), " ms", 10)
        self.ratio(f"A reload with {keys}, to one with 1,000", (large, "reload_ms"), (small, "reload_ms"), high=1.5)

    def memory(self) -> None:
        if tasks := self.find("memory", "many tasks"):
            self.limit(f"Peak memory of {tasks.partitions:,} tasks with small stores", (tasks, "memory_mb"), " MB", 200)
        if backlog := self.find("memory", "zstd backlog"):
            claim = f"Peak memory on {backlog.messages:,} large records under zstd"
            self.limit(claim, (backlog, "memory_mb"), " MB", 200)

    def side_by_side(self, section: str, other: str, least: float) -> None:
        for name in WORKLOADS:
            ours, theirs = self.find(section, name), self.find(section, f"{name}, {other}")
            if ours and theirs:
                ratio = paired_ratio(ours, theirs, "per_cpu_second")
                self.targets.append(Target(f"{name}: messages per CPU-second, to {other}", ratio, "x", least))


def judge(results: Results) -> list[Target]:
    verdicts = Judge(results)
    verdicts.throughput()
    verdicts.schemas()
    verdicts.latency()
    verdicts.calls()
    verdicts.scaling()
    verdicts.streams()
    verdicts.operators()
    verdicts.state()
    verdicts.table()
    verdicts.reload()
    verdicts.memory()
    verdicts.side_by_side("checksums", "no CRC checks", 0.95)
    verdicts.side_by_side("throughput", "the other build", 0.97)
    return verdicts.targets
