"""What is measured, and at what sizes."""

from dataclasses import dataclass, replace

PARTITIONS = 8
LINGER_MS = 100
COMMIT_MS = {"at_least_once": 1000, "exactly_once": 100}
LARGE_RECORD_BYTES = 875_000
LATENCY_RATES = (10_000, 100)
QUIET_RATES = (10, 100)
FORMATS = {"json": "JSON", "avro": "Avro", "protobuf": "Protobuf"}

# As in probe/events.h: each key has this many events in a window.
ROUNDS_PER_WINDOW = 5


@dataclass(frozen=True)
class Workload:
    name: str
    task: str
    rule: str  # What the probe checks the output against.
    keys: int = 100_000
    guarantee: str = "at_least_once"
    all_defaults: bool = False  # Neap gets none of the settings that make it comparable with its peers.
    folder: str = "neap"  # Of Neap's job.
    format: str = "json"  # Of its input and its output.

    def in_format(self, format: str) -> "Workload":
        return replace(self, name=f"{self.name}, {FORMATS[format]}", format=format)

    @property
    def has_state(self) -> bool:
        return self.rule in ("count", "window")

    @property
    def is_wide(self) -> bool:
        return self.keys > 1_000_000


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("forward", "forward", "forward"),
        Workload("filter", "filter", "filter"),
        Workload("count", "count", "count"),
        Workload("count-eos", "count", "count", guarantee="exactly_once"),
        Workload("count-10m", "count", "count", keys=10_000_000),
        Workload("count-10m-eos", "count", "count", keys=10_000_000, guarantee="exactly_once"),
        Workload("window", "window", "window", keys=10_000),
    )
}


@dataclass(frozen=True)
class Dataset:
    messages: int
    keys: int
    partitions: int = PARTITIONS
    padded_bytes: int = 0  # If set, spaces make each event this long, and it is compressed with zstd.
    format: str = "json"

    @staticmethod
    def of(workload: Workload, messages: int) -> "Dataset":
        """Windowed input is cut to whole windows, with fewer keys if there would not be four windows."""
        if workload.rule != "window":
            return Dataset(messages, workload.keys, format=workload.format)
        keys = min(workload.keys, messages // (4 * ROUNDS_PER_WINDOW))
        return Dataset(messages - messages % (keys * ROUNDS_PER_WINDOW), keys)


@dataclass(frozen=True)
class Sizes:
    runs: int
    close_repeats: int  # Each round has this many runs of a comparison that noise could decide.
    stateless_messages: int
    stateful_messages: int
    wide_messages: int  # For the workloads whose keys are drawn from ten million.
    quix_divisor: int  # Quix Streams gets this many times fewer messages.
    schema_divisor: int  # Likewise each format in a comparison of them.
    scaling_messages: int  # The smaller side of each comparison.
    call_messages: int
    serial_call_messages: int
    state_keys: int  # The larger side.
    reload_keys: int
    table_rows: int
    operator_rows: int  # Of the largest table in a graph, and the windows that are open at the end of a stream.
    hot_entries: int
    awaits_saves: bool  # A hot key's job runs until Neap has saved its local copy, which takes over a minute.
    many_tasks: int
    large_records: int
    latency_seconds: float
    warm_up_seconds: float
    idle_seconds: float

    def messages(self, workload: Workload, contender: str) -> int:
        if workload.is_wide:
            messages = self.wide_messages
        else:
            messages = self.stateful_messages if workload.has_state else self.stateless_messages
        return messages // self.quix_divisor if contender == "quix" else messages

    def with_runs(self, runs: int) -> "Sizes":
        return replace(self, runs=runs, close_repeats=1)

    def with_messages(self, messages: int) -> "Sizes":
        return replace(
            self,
            stateless_messages=messages,
            stateful_messages=messages,
            wide_messages=messages,
            quix_divisor=1,
            scaling_messages=messages,
            schema_divisor=1,
            call_messages=messages,
            state_keys=messages,
            reload_keys=messages,
            table_rows=messages,
            operator_rows=messages,
            hot_entries=messages // 10,
        )


STANDARD = Sizes(
    runs=3,
    close_repeats=3,
    stateless_messages=5_000_000,
    stateful_messages=3_000_000,
    wide_messages=10_000_000,
    quix_divisor=15,
    scaling_messages=600_000,
    schema_divisor=3,
    call_messages=100_000,
    serial_call_messages=150,
    state_keys=10_000_000,
    reload_keys=1_000_000,
    table_rows=5_000_000,
    operator_rows=1_000_000,
    hot_entries=100_000,
    awaits_saves=True,
    many_tasks=1000,
    large_records=2000,
    latency_seconds=10,
    warm_up_seconds=8,
    idle_seconds=10,
)

PROFILES = {
    "smoke": replace(
        STANDARD.with_messages(20_000).with_runs(1),
        call_messages=1000,
        serial_call_messages=10,
        operator_rows=5000,
        awaits_saves=False,
        many_tasks=20,
        large_records=20,
        latency_seconds=0.2,
        warm_up_seconds=0,
        idle_seconds=0.5,
    ),
    "quick": replace(
        STANDARD.with_runs(1),
        stateless_messages=1_500_000,
        stateful_messages=600_000,
        wide_messages=600_000,
        scaling_messages=200_000,
        call_messages=10_000,
        serial_call_messages=40,
        state_keys=1_000_000,
        table_rows=500_000,
        operator_rows=100_000,
        awaits_saves=False,
        latency_seconds=3,
        warm_up_seconds=3,
        idle_seconds=3,
    ),
    "standard": STANDARD,
    "long": replace(
        STANDARD,
        runs=5,
        quix_divisor=5,
        stateless_messages=15_000_000,
        stateful_messages=6_000_000,
        wide_messages=20_000_000,
        scaling_messages=1_500_000,
        schema_divisor=1,
        call_messages=500_000,
        latency_seconds=30,
        warm_up_seconds=30,
    ),
}
