"""The benchmark's own Kafka broker and schema registry, and the input topics."""

import json
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from .plan import Dataset
from .process import PATIENCE_S, output_of
from .tools import ROOT, SCHEMAS, SOURCES, WORK, fingerprint, probe_program, shell

FOLDER = WORK / "broker"
SETTINGS = {
    "NEAP_KAFKA_DIR": str(FOLDER),
    "NEAP_KAFKA_PROPERTIES": str(SOURCES / "broker.properties"),
    "NEAP_KAFKA_JAVA_OPTIONS": "-Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20",
}


def schema_file(record: str, format: str) -> Path:
    return SCHEMAS / f"{record}.{'avsc' if format == 'avro' else 'proto'}"


class Broker:
    def __init__(self) -> None:
        shell("install_packages", "kafka")
        self.jars = shell("install_jars", "kafka", ROOT / "scripts/dev/lib/kafka-pom.xml")
        self.address = output_of(ROOT / "scripts/dev/kafka", "start", environment=SETTINGS).splitlines()[-1]
        self.registry = ""  # Its URL, while it is up.
        self._registering = threading.Lock()  # Apicurio refuses some of the registrations that overlap.

    @staticmethod
    def stop() -> None:
        output_of(ROOT / "scripts/dev/kafka", "stop", environment=SETTINGS)

    @contextmanager
    def with_registry(self) -> Iterator[None]:
        command = [ROOT / "scripts/dev/kafka", "registry"]
        self.registry = output_of(*command, "start", environment=SETTINGS).splitlines()[-1]
        try:
            yield
        finally:
            self.registry = ""
            output_of(*command, "stop", environment=SETTINGS)

    def register(self, topic: str, record: str, format: str) -> int:
        """Gives the id of the topic's schema, or 0 for JSON, which has none."""
        if format == "json":
            return 0
        body = json.dumps({"schemaType": format.upper(), "schema": schema_file(record, format).read_text()}).encode()
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        request = Request(f"{self.registry}/subjects/{topic}-value/versions", body, headers)
        with self._registering, build_opener(ProxyHandler({})).open(request, timeout=PATIENCE_S) as answer:
            return int(json.load(answer)["id"])

    def probe(self, *arguments: object, format: str = "json", schema_id: int = 0) -> str:
        settings = {"BENCH_BROKERS": self.address, "BENCH_FORMAT": format, "BENCH_SCHEMA_ID": str(schema_id)}
        return output_of(probe_program(), *arguments, environment=settings)

    def input_topic(self, data: Dataset) -> str:
        """Loads the events, unless this broker has them already."""
        generator = fingerprint([*SOURCES.glob("probe/events.*"), *SOURCES.glob("probe/framed.*")])
        topic = f"events-{data.format}-{data.messages}-{data.keys}-{data.partitions}-{data.padded_bytes}-{generator}"
        schema_id = self.register(topic, "view", data.format)
        # Kept among the broker's data, so that they are deleted together.
        loaded = FOLDER / "data" / f"{topic}.loaded"
        if not loaded.exists() or loaded.read_text() != str(schema_id):
            self.probe("delete", topic)
            self.probe("create", topic, data.partitions)
            padding = [data.padded_bytes] if data.padded_bytes else []
            self.probe("load", topic, data.messages, data.keys, *padding, format=data.format, schema_id=schema_id)
            loaded.write_text(str(schema_id))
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
