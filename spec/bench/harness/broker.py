"""The benchmark's own Kafka broker, and the input topics on it."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .plan import Dataset
from .process import output_of
from .tools import ROOT, SOURCES, WORK, fingerprint, probe_program, shell

FOLDER = WORK / "broker"
SETTINGS = {
    "NEAP_KAFKA_DIR": str(FOLDER),
    "NEAP_KAFKA_PROPERTIES": str(SOURCES / "broker.properties"),
    "NEAP_KAFKA_JAVA_OPTIONS": "-Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20",
}


class Broker:
    def __init__(self) -> None:
        shell("install_packages", "kafka")
        self.jars = shell("install_jars", "kafka", ROOT / "scripts/dev/lib/kafka-pom.xml")
        self.address = output_of(ROOT / "scripts/dev/kafka", "start", environment=SETTINGS).splitlines()[-1]

    @staticmethod
    def stop() -> None:
        output_of(ROOT / "scripts/dev/kafka", "stop", environment=SETTINGS)

    def probe(self, *arguments: object) -> str:
        return output_of(probe_program(), *arguments, environment={"BENCH_BROKERS": self.address})

    def input_topic(self, data: Dataset) -> str:
        """Loads the events, unless this broker has them already."""
        generator = fingerprint(SOURCES.glob("probe/events.*"))
        topic = f"events-{data.messages}-{data.keys}-{data.partitions}-{data.padded_bytes}-{generator}"
        # Kept among the broker's data, so that they are deleted together.
        loaded = FOLDER / "data" / f"{topic}.loaded"
        if not loaded.exists():
            self.probe("delete", topic)
            self.probe("create", topic, data.partitions)
            self.probe("load", topic, data.messages, data.keys, *([data.padded_bytes] if data.padded_bytes else []))
            loaded.touch()
        return topic

    def write(self, topic: str, lines: Iterable[str], partition: int | None = None) -> None:
        """A line is a key, a tab and a value, which is empty for a tombstone. Kafka's partitioner is the default."""
        place = ["-X", "partitioner=murmur2"] if partition is None else ["-p", partition]
        if text := "".join(f"{line}\n" for line in lines):
            options = ["-X", "enable.idempotence=true", "-X", "batch.size=65536", "-K", "\t", "-Z"]
            output_of("kcat", "-P", "-b", self.address, "-t", topic, *place, *options, text=text)

    def read(self, topic: str) -> list[str]:
        """All that a read_committed reader finds, as such lines."""
        options = ["-X", "fetch.wait.max.ms=10", "-X", "queued.min.messages=10000000", "-f", "%k\t%s\n"]
        return output_of("kcat", "-C", "-e", "-b", self.address, "-t", topic, *options).splitlines()

    @contextmanager
    def watch(self, topic: str) -> Iterator[Iterator[int]]:
        """Gives the number of records in the topic, 50 times a second."""
        command = [str(probe_program()), "watch", topic]
        with subprocess.Popen(command, env={"BENCH_BROKERS": self.address}, stdout=subprocess.PIPE) as watcher:
            try:
                assert watcher.stdout
                watcher.stdout.readline()
                yield map(int, watcher.stdout)
            finally:
                watcher.kill()
