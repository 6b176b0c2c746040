"""The benchmark's sections: which runs each makes, and in what order."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from . import calls, measure, operators, scenarios
from .broker import Broker
from .contenders import WITH_CALLS, WITH_SCHEMAS, WITH_WORKLOADS, Contender, supports
from .measure import Figures
from .plan import FORMATS, LARGE_RECORD_BYTES, PARTITIONS, WORKLOADS, Dataset, Sizes, Workload
from .process import BenchError
from .results import Case, Results
from .scenarios import Scenario

HOT_KEY_STAGGER_S = 5

Trial = tuple[Case, Callable[[], Figures]]


def record_together(cases: list[Case], runs: Iterable[list[Figures]]) -> None:
    """A failure costs these cases their figures, and the benchmark goes on."""
    try:
        for run in runs:
            for case, figures in zip(cases, run, strict=True):
                case.runs.append(figures)
                shown = "  ".join(f"{name}={value:.{0 if value > 999 else 2}f}" for name, value in figures.items())
                print(f"{case.label}: {shown}", file=sys.stderr)
    except BenchError as error:
        for case in cases:
            case.runs.clear()
            case.errors.append(str(error))
            print(f"{case.label}: FAILED: {error}", file=sys.stderr)


def record(case: Case, runs: Iterable[Figures]) -> None:
    record_together([case], ([figures] for figures in runs))


def once(run: Callable[[], Figures]) -> Iterator[Figures]:
    yield run()


@dataclass
class Bench:
    broker: Broker
    contenders: dict[str, Contender]
    workloads: list[Workload]
    sizes: Sizes
    results: Results

    def _case(self, section: str, workload: str, contender: str, data: Dataset) -> Case:
        case = Case(section, workload, contender, data.messages, min(data.keys, data.messages), data.partitions)
        self.results.cases.append(case)
        return case

    def _throughput(self, section: str, workload: Workload, data: Dataset, contender: str = "neap") -> Trial:
        run = partial(measure.throughput, self.broker, self.contenders[contender], workload, data)
        return self._case(section, workload.name, contender, data), run

    def _interleave(self, trials: list[Trial]) -> None:
        """Runs take turns, to and fro, so that a slow spell or another run's aftermath falls on all alike."""
        for number in range(self.sizes.runs):
            for case, run in reversed(trials) if number % 2 else trials:
                if not case.errors:
                    record(case, once(run))

    def throughput(self) -> None:
        """The workloads without state share their turns, since the C loop is the floor for them all."""
        for stateful, workloads in groupby(self.workloads, lambda workload: workload.has_state and workload.name):
            trials = [
                self._throughput("throughput", each, Dataset.of(each, self.sizes.messages(each, name)), name)
                for each in workloads
                for name in self.contenders
                if supports(name, each)
            ]
            close = [trial for trial in trials if not stateful and trial[0].contender in ("neap", "floor")]
            self._interleave(trials + close * (self.sizes.close_repeats - 1))

    def schemas(self) -> None:
        """JSON runs again here, since figures compare only within a run."""
        with self.broker.with_registry():
            for workload in (WORKLOADS["filter"], WORKLOADS["count"]):
                messages = self.sizes.messages(workload, "neap") // self.sizes.schema_divisor
                trials = [
                    self._throughput("schemas", each, Dataset.of(each, messages), contender)
                    for contender in self.contenders
                    for each in map(workload.in_format, FORMATS)
                    if contender in WITH_SCHEMAS
                ]
                self._interleave(trials)
                if "neap" in self.contenders:
                    self._formats_at_once(workload, messages)

    def _formats_at_once(self, workload: Workload, messages: int) -> None:
        formats = map(workload.in_format, FORMATS)
        jobs = [(self.contenders["neap"], each, Dataset.of(each, messages)) for each in formats]
        cases = [self._case("formats", each.name, "neap", data) for _, each, data in jobs]
        record_together(cases, measure.side_by_side(self.broker, jobs, self.sizes.runs * self.sizes.close_repeats))

    def latency(self) -> None:
        contenders = [each for name, each in self.contenders.items() if name in WITH_WORKLOADS]
        cases = [self._case("latency", "forward", each.name, Dataset(0, 0, PARTITIONS)) for each in contenders]
        record_together(cases, measure.latency(self.broker, contenders, self.sizes))

    def calls(self) -> None:
        def trial(workload: str, name: str, data: Dataset, concurrency: int) -> Trial:
            run = partial(calls.throughput, self.broker, self.contenders[name], data, concurrency)
            return self._case("calls", workload, name, data), run

        many = Dataset(self.sizes.call_messages, 1_000_000, partitions=1)
        few = replace(many, keys=1000)
        rows = [
            ("serial", "neap", replace(many, messages=self.sizes.serial_call_messages), 1),
            ("a million keys", "neap", many, calls.CONCURRENCY),
            ("a million keys", "parallel-consumer", many, calls.CONCURRENCY),
            # Neap is slower here, and has no compiler to warm up.
            ("a thousand keys", "neap", replace(few, messages=few.messages // 5), calls.CONCURRENCY),
            ("a thousand keys", "parallel-consumer", few, calls.CONCURRENCY),
        ]
        self._interleave([trial(*row) for row in rows if row[1] in self.contenders])

    def repartition(self) -> None:
        case = self._case("repartition", measure.REPARTITION.name, "neap", Dataset(0, 0, PARTITIONS))
        record(case, measure.repartition(self.broker, self.contenders["neap"], self.sizes))

    def idle(self) -> None:
        data = Dataset(1000, 1000)
        run = partial(measure.idle, self.broker, self.contenders["neap"], data, self.sizes.idle_seconds)
        record(self._case("idle", "count", "neap", data), once(run))

    def scaling(self) -> None:
        count = WORKLOADS["count"]
        base = Dataset.of(count, self.sizes.scaling_messages)
        variants = {
            "count": base,
            "count, 10x messages": replace(base, messages=10 * base.messages),
            "count, 10x partitions": replace(base, partitions=10 * base.partitions),
        }
        self._interleave(
            [self._throughput("scaling", replace(count, name=name), data) for name, data in variants.items()]
        )

    def streams(self) -> None:
        by_hand, window = WORKLOADS["filter"], WORKLOADS["window"]
        messages = self.sizes.stateful_messages
        many = Dataset.of(replace(window, keys=10 * window.keys), messages).keys // 10 * 10
        workloads = [
            replace(by_hand, name="filter, by hand"),
            replace(by_hand, name="filter, streams API", task="filter_graph"),
            replace(window, keys=many // 10),
            replace(window, name="window, 10x open windows", keys=many),
        ]
        trials = [self._throughput("streams", each, Dataset.of(each, messages)) for each in workloads]
        self._interleave(trials + trials[:2] * (self.sizes.close_repeats - 1))

    def _scenario(self, section: str, name: str, scenario: Scenario) -> Case:
        return self._case(section, name, "neap", Dataset(scenario.entries, scenario.entries, operators.PARTITIONS))

    def operators(self) -> None:
        run = partial(operators.on_kafka, self.broker, self.contenders["neap"])
        for name, sides in scenarios.scale(self.sizes.operator_rows).items():
            self._interleave([(self._scenario("operators", name, side), partial(run, side)) for side in sides])

    def hot_key(self) -> None:
        """The jobs spend most of their time waiting for a save, so they are up together, some seconds apart."""
        hot, awaits_saves = scenarios.hot_keys(self.sizes.hot_entries), self.sizes.awaits_saves
        cases = [self._scenario("hot-key", name, scenario) for name, scenario in hot.items()]
        run = partial(operators.hot_key, self.broker, self.contenders["neap"], awaits_saves=awaits_saves)
        stagger_s = HOT_KEY_STAGGER_S if awaits_saves else 0
        for _ in range(self.sizes.runs):
            with ThreadPoolExecutor(len(hot) if awaits_saves else 1) as pool:
                runs = [pool.submit(run, each, number * stagger_s) for number, each in enumerate(hot.values())]
                for case, future in zip(cases, runs, strict=True):
                    record(case, once(future.result))

    def closing(self) -> None:
        windows = scenarios.open_windows(self.sizes.operator_rows)
        setting = (self.broker, self.contenders["neap"], windows)
        runs = {
            "on Kafka": partial(operators.on_kafka, *setting),
            "on files": partial(operators.on_files, *setting, keeps_state=False),
            "on files, with --state-dir": partial(operators.on_files, *setting, keeps_state=True),
        }
        self._interleave([(self._scenario("closing", name, windows), run) for name, run in runs.items()])

    def _with_state(self, section: str, run: Callable[..., Iterator[Figures]], small: int, large: int) -> None:
        for name, keys in (("small", small), ("large", large)):
            data = Dataset(keys, keys)
            runs = run(self.broker, self.contenders["neap"], data, self.sizes.runs)
            record(self._case(section, name, "neap", data), runs)

    def state(self) -> None:
        self._with_state("state", measure.state, self.sizes.state_keys // 10, self.sizes.state_keys)

    def table(self) -> None:
        rows = Dataset(self.sizes.table_rows, self.sizes.table_rows)
        run = partial(measure.table, self.broker, self.contenders["neap"], rows)
        self._interleave([(self._case("table", measure.LOOKUP.name, "neap", rows), run)])

    def reload(self) -> None:
        self._with_state("reload", measure.reload, 1000, self.sizes.reload_keys)

    def memory(self) -> None:
        tasks, records = self.sizes.many_tasks, self.sizes.large_records
        variants = [
            # So many keys that every partition gets some.
            (Workload("many tasks", "one_entry", "forward"), Dataset(20 * tasks, 20 * tasks, tasks)),
            (Workload("zstd backlog", "filter", "filter"), Dataset(records, records, padded_bytes=LARGE_RECORD_BYTES)),
        ]
        run = partial(measure.memory, self.broker, self.contenders["neap"])
        self._interleave(
            [(self._case("memory", each.name, "neap", data), partial(run, each, data)) for each, data in variants]
        )

    def checksums(self) -> None:
        neap = self.contenders["neap"]
        sides = {"": neap, ", no CRC checks": neap.with_arguments("--set", "kafka.check.crcs=false")}
        self._side_by_side("checksums", sides)

    def against(self, other: Contender) -> None:
        self._side_by_side("throughput", {"": self.contenders["neap"], ", the other build": other})

    def _side_by_side(self, section: str, sides: dict[str, Contender]) -> None:
        for workload in self.workloads:
            data = Dataset.of(workload, self.sizes.messages(workload, "neap"))
            cases = [self._case(section, workload.name + suffix, "neap", data) for suffix in sides]
            runs = self.sizes.runs * (1 if workload.is_wide else self.sizes.close_repeats)
            jobs = [(contender, workload, data) for contender in sides.values()]
            record_together(cases, measure.side_by_side(self.broker, jobs, runs))


SECTIONS: dict[str, Callable[[Bench], None]] = {
    "throughput": Bench.throughput,
    "schemas": Bench.schemas,
    "latency": Bench.latency,
    "calls": Bench.calls,
    "repartition": Bench.repartition,
    "idle": Bench.idle,
    "scaling": Bench.scaling,
    "streams": Bench.streams,
    "operators": Bench.operators,
    "hot-key": Bench.hot_key,
    "closing": Bench.closing,
    "state": Bench.state,
    "table": Bench.table,
    "reload": Bench.reload,
    "memory": Bench.memory,
    "checksums": Bench.checksums,
}
# The contenders of each. Only Neap runs in the others.
SECTIONS_WITH_PEERS = {
    "throughput": WITH_WORKLOADS,
    "schemas": WITH_SCHEMAS,
    "latency": WITH_WORKLOADS,
    "calls": WITH_CALLS,
}
