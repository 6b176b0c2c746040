"""How each contender is prepared and started. All read their job's settings from BENCH_* variables."""

import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .broker import Broker, schema_file
from .plan import COMMIT_MS, LINGER_MS, PARTITIONS, Workload
from .process import Process, output_of
from .tools import SOURCES, WORK, compile_c, compile_java, shell

NAMES = {
    "neap": "Neap",
    "floor": "C loop",
    "kafka-streams": "Kafka Streams",
    "samza": "Samza",
    "quix": "Quix Streams",
    "parallel-consumer": "Parallel consumer",
}
WITH_SCHEMAS = ("neap", "kafka-streams")
WITH_CALLS = ("neap", "parallel-consumer")
WITH_WORKLOADS = ("neap", "floor", "kafka-streams", "samza", "quix")
MAIN_JARS = {"kafka-streams": "kafka-streams", "samza": "samza-api", "parallel-consumer": "parallel-consumer-core"}

# The compiler's threads must last, for their CPU time to be known and left out.
JAVA_OPTIONS = ["-XX:+UseParallelGC", "-XX:-UseDynamicNumberOfCompilerThreads"]
AVRO_OPTIONS = [
    "-Dorg.apache.avro.SERIALIZABLE_PACKAGES=bench.avro",
    "-Dorg.apache.avro.fastread=true",
    "-Dorg.apache.avro.specific.use_custom_coders=true",
]

Settings = Mapping[str, str]


@dataclass(frozen=True)
class Contender:
    name: str
    version: str
    command: Callable[[Settings], Sequence[str]]

    def with_arguments(self, *arguments: str) -> "Contender":
        return Contender(self.name, self.version, lambda settings: [*self.command(settings), *arguments])


def supports(contender: str, workload: Workload) -> bool:
    if contender == "samza":  # It has neither transactions nor windows of event time. Wide runs take too long.
        return workload.guarantee == "at_least_once" and workload.rule != "window" and not workload.is_wide
    return workload.rule == "forward" if contender == "floor" else contender in WITH_WORKLOADS


def prepare_neap(program: Path, overrides: Sequence[str]) -> Contender:
    def command(settings: Settings) -> list[str]:
        shared = [
            f"job.guarantee={settings['BENCH_GUARANTEE']}",
            f"task.commit.ms={settings['BENCH_COMMIT_MS']}",
            f"kafka.producer.linger.ms={settings['BENCH_LINGER_MS']}",
        ]
        config = overrides if settings["BENCH_ALL_DEFAULTS"] else [*shared, *overrides]
        places = {"--brokers": settings["BENCH_BROKERS"], "--state-dir": settings["BENCH_STATE_DIR"]}
        return [
            *(str(program), "run", str(SOURCES / settings["BENCH_FOLDER"])),
            *(word for flag, place in places.items() if place for word in (flag, place)),
            *(word for setting in config for word in ("--set", setting)),
        ]

    return Contender("neap", output_of(program, "--version").splitlines()[0], command)


def jar_version(jars: Path | str, artifact: str) -> str:
    return next(Path(jars).glob(f"{artifact}-[0-9]*.jar")).stem.removeprefix(f"{artifact}-")


def prepare_peer(name: str) -> Contender:
    if name == "floor":
        command = [str(compile_c("copy", [SOURCES / "floor/copy.c", SOURCES / "probe/client.c"]))]
        version = "librdkafka " + output_of("pkg-config", "--modversion", "rdkafka")
    elif name == "quix":
        shell("install_packages", "bench")
        python = shell("install_venv", "quix", SOURCES / "quix/requirements.txt") + "/bin/python"
        command = [python, str(SOURCES / "quix/job.py")]
        version = output_of(python, "-c", "import quixstreams; print(quixstreams.__version__)")
        version += " on " + output_of(python, "--version")
    else:
        jars, class_path = compile_java(name)
        command = [*JAVA_OPTIONS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", class_path, "Job"]
        version = jar_version(jars, MAIN_JARS[name])
        version += f" with Jackson {jar_version(jars, 'jackson-databind')}"
        if name in WITH_SCHEMAS:
            command = [*AVRO_OPTIONS, *command]
            version += f", Avro {jar_version(jars, 'avro')} and Protobuf {jar_version(jars, 'protobuf-java')}"
        version += " on " + output_of("java", "--version").splitlines()[0]
        return Contender(name, version, lambda settings: ["java", f"-Xmx{settings['BENCH_HEAP']}", *command])
    return Contender(name, version, lambda settings: command)


class Job:
    """A job that has never run before. Its topics and its state folder are deleted afterwards."""

    def __init__(
        self,
        broker: Broker,
        contender: Contender,
        workload: Workload,
        input_topic: str | None = None,
        partitions: int = PARTITIONS,
        linger_ms: int = LINGER_MS,
    ) -> None:
        self._broker = broker
        self._contender = contender
        self._name = f"run{uuid.uuid4().hex[:10]}"
        self.folder = WORK / self._name
        self.state_folder = self.folder / "state"
        self.input = input_topic or f"{self._name}-input"
        self.output = f"{self._name}-output"
        record = "projection" if workload.rule == "filter" else workload.rule
        self.output_schema_id = broker.register(self.output, record, workload.format)
        self._settings = {
            "BENCH_BROKERS": broker.address,
            "BENCH_NAME": self._name,
            "BENCH_FOLDER": workload.folder,
            "BENCH_TASK": workload.task,
            "BENCH_INPUT": self.input,
            "BENCH_OUTPUT": self.output,
            "BENCH_FORMAT": workload.format,
            "BENCH_OUTPUT_SCHEMA": str(schema_file(record, workload.format).relative_to(SOURCES / "neap")),
            "BENCH_REGISTRY": broker.registry,
            "BENCH_GUARANTEE": workload.guarantee,
            "BENCH_COMMIT_MS": str(COMMIT_MS[workload.guarantee]),
            "BENCH_LINGER_MS": str(linger_ms),
            "BENCH_ALL_DEFAULTS": "1" if workload.all_defaults else "",
            "BENCH_STATE_DIR": str(self.state_folder),
            # Full caches leave a JVM with the smaller heap collecting garbage most of the time.
            "BENCH_HEAP": "3g" if workload.is_wide else "512m",
        }
        for topic in [self.output] if input_topic else [self.input, self.output]:
            broker.probe("create", topic, partitions)
        self.folder.mkdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.folder)
        self._broker.probe("delete", self._name)

    def start(self, *arguments: str, **variables: str) -> Process:
        # A killed JVM would leave its copy of RocksDB's library in the temporary folder.
        environment = {**self._settings, **variables, "ROCKSDB_SHAREDLIB_DIR": str(self.folder)}
        return Process([*self._contender.command(environment), *arguments], environment, self.folder)
