"""Loads the events into four partitions, and runs a query on them: on Kafka in two containers, or on files."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PARTITIONS = 4
CONTAINERS = 2
TIME_LIMIT_S = 900
KAFKA = Path(__file__).parents[3] / "scripts/dev/kafka"
# The group waits a moment for the second container. Without retention, old event times stay in the timestamps.
BROKER_PROPERTIES = f"""
auto.create.topics.enable=true
num.partitions={PARTITIONS}
group.initial.rebalance.delay.ms=1000
log.retention.ms=-1
"""


class RunFailed(Exception):
    pass


@dataclass
class Ending:
    status: int
    log: str
    cpu_s: float


class System:
    def __init__(self, neap: str, job: Path, work: Path) -> None:
        self.neap, self.job, self.work = neap, job, work

    def load(self, topic: str, lines: Path) -> None:
        """Each line has a key, a tab and a value."""
        raise NotImplementedError

    def run(self, query: str) -> list[Ending]:
        raise NotImplementedError

    def fetch(self, query: str, path: Path) -> None:
        """Writes the query's output as Oracle.compare reads it."""
        raise NotImplementedError

    def run_containers(self, query: str, containers: list[list[str]]) -> list[Ending]:
        """Runs one process for each list of flags, to the end of the input."""
        with ThreadPoolExecutor() as pool:
            endings = list(pool.map(lambda flags: self.run_container(query, flags), containers))
        for ending in endings:
            if ending.status != 0:
                raise RunFailed(f"it ended with status {ending.status}:\n{ending.log}")
            if re.search(r"\d+ late message", ending.log):
                raise RunFailed(f"messages were late:\n{ending.log}")
        return endings

    def run_container(self, query: str, flags: list[str]) -> Ending:
        limit = ["timeout", "--foreground", "--verbose", "--kill-after=5", str(TIME_LIMIT_S)]
        with subprocess.Popen(
            [*limit, self.neap, "run", str(self.job), "--until", "end", *flags],
            env=os.environ | {"NEXMARK_QUERY": query},
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stderr
            log = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        return Ending(os.waitstatus_to_exitcode(status), log, usage.ru_utime + usage.ru_stime)


class Kafka(System):
    @contextmanager
    def broker(self) -> Iterator[None]:
        properties = self.work / "broker.properties"
        properties.write_text(BROKER_PROPERTIES)
        env = os.environ | {"NEAP_KAFKA_DIR": str(self.work / "broker"), "NEAP_KAFKA_PROPERTIES": str(properties)}
        try:
            self.address = subprocess.check_output([KAFKA, "start"], env=env, text=True).split()[-1]
            yield
        finally:
            subprocess.run([KAFKA, "stop"], env=env, check=True)

    def load(self, topic: str, lines: Path) -> None:
        settings = ["-X", "partitioner=murmur2_random", "-X", "max.in.flight=1"]
        subprocess.run(["kcat", "-b", self.address, "-P", "-t", topic, "-K", "\t", *settings, "-l", lines], check=True)

    def run(self, query: str) -> list[Ending]:
        flags = ["--brokers", self.address, "--create-topics", str(PARTITIONS)]
        containers = [[*flags, "--state-dir", str(self.work / query / str(number))] for number in range(CONTAINERS)]
        endings = self.run_containers(query, containers)
        for ending in endings:
            first = re.search(r"assigned partitions? ([\d, ]+)|has no task yet", ending.log)
            if not first or len((first[1] or "").split(",")) != PARTITIONS // CONTAINERS:
                raise RunFailed(f"the containers did not share the tasks from the start:\n{ending.log}")
        return endings

    def fetch(self, query: str, path: Path) -> None:
        settings = ["-X", "fetch.wait.max.ms=10", "-X", "queued.min.messages=10000000"]
        settings += ["-X", "queued.max.messages.kbytes=1000000"]
        with path.open("w") as file:
            reading = ["-C", "-e", "-q", "-t", f"nexmark-{query}", "-f", r"%p\t%o\t%k\t%s\n"]
            subprocess.run(["kcat", "-b", self.address, *reading, *settings], stdout=file, check=True)


@cache
def partition_of(key: str) -> int:
    """Where Kafka's default partitioner, murmur2, puts a key. The files must agree with `partition_by`."""
    data, factor, mask = key.encode(), 0x5BD1E995, 0xFFFFFFFF
    state, whole = 0x9747B28C ^ len(data), len(data) // 4 * 4
    for at in range(0, whole, 4):
        word = int.from_bytes(data[at : at + 4], "little") * factor & mask
        state = (state * factor ^ (word ^ word >> 24) * factor) & mask
    if data[whole:]:
        state = (state ^ int.from_bytes(data[whole:], "little")) * factor & mask
    state = (state ^ state >> 13) * factor & mask
    return (state ^ state >> 15) % PARTITIONS


class Files(System):
    def paths(self, stream: str) -> list[Path]:
        return [self.work / f"{stream}-{partition}.jsonl" for partition in range(PARTITIONS)]

    def load(self, topic: str, lines: Path) -> None:
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("w")) for path in self.paths(topic)]
            for line in stack.enter_context(lines.open()):
                key, value = line.rstrip("\n").split("\t")
                files[partition_of(key)].write(f'{{"key":"{key}","value":{value}}}\n')

    def run(self, query: str) -> list[Ending]:
        described = subprocess.run(
            [self.neap, "describe", self.job], env=os.environ | {"NEXMARK_QUERY": query}, capture_output=True, text=True
        )
        if described.returncode != 0:
            raise RunFailed(described.stderr)
        job = json.loads(described.stdout)
        flags = ["--input-format", "records"]
        for topic in [*job["inputs"], *job.get("tables", {})]:
            flags += [f"--input={topic}={path}" for path in self.paths(topic)]
        return self.run_containers(query, [flags + [f"--output=results={path}" for path in self.paths(query)]])

    def fetch(self, query: str, path: Path) -> None:
        with path.open("w") as file:
            for partition, output in enumerate(self.paths(query)):
                with output.open() as lines:
                    for offset, record in enumerate(map(json.loads, lines)):
                        value = json.dumps(record["value"]) if "value" in record else ""
                        file.write(f"{partition}\t{offset}\t{record.get('key', '')}\t{value}\n")
                output.unlink()
