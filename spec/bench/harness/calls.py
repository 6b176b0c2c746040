"""Runs in which each message calls a slow service. Each checks its results before it gives figures."""

import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from .broker import Broker
from .contenders import Contender, Job
from .measure import Figures, Reading, cost, left_together, measured_span, readings_at
from .plan import LINGER_MS, Dataset, Workload
from .process import PATIENCE_S, BenchError, Process
from .tools import ROOT, WORK

ENRICH = Workload("calls", "enrich", "")
DELAY_MS = 50
CONCURRENCY = 256
PEER_LINGER_MS = 2  # Each of its threads waits for its record's acknowledgement.

View = tuple[str, int]  # Its user and its id.


@contextmanager
def service() -> Iterator[str]:
    """Gives the URL of a service that echoes each request after DELAY_MS."""
    command = [sys.executable, str(ROOT / "spec/support/http_service.py"), "--delay-ms", str(DELAY_MS)]
    with Process(command, {}, WORK) as process:
        process.wait_for(r"^\d+$", 1)
        [(_, port)] = process.matches(r"^\d+$")
        yield f"http://127.0.0.1:{port[0]}"


def make_views(data: Dataset) -> list[View]:
    draw = random.Random(1).randrange
    return [(f"user-{draw(data.keys):08}", number) for number in range(data.messages)]


def verify_requests(url: str, messages: int, concurrency: int) -> None:
    with build_opener(ProxyHandler({})).open(f"{url}/_counts", timeout=PATIENCE_S) as answer:
        counts = json.load(answer)
    if counts["requests"] != messages or counts["most_at_once"] > concurrency:
        raise BenchError(f"for {messages} messages, {concurrency} at a time, the service counted {counts}")


def verify_results(views: list[View], lines: list[str], is_neap: bool) -> None:
    """Neap must give the counts and the order of a serial run. The peer has no counts, and keeps each key's order."""
    counts: Counter[str] = Counter()
    expected = []
    for user, number in views:
        counts[user] += 1
        count = {"count": counts[user]} if is_neap else {}
        expected.append((user, {"id": number, "path": f"/views/{number}"} | count))
    found = [(key, json.loads(value)) for key, value in (line.split("\t") for line in lines)]
    if len(found) != len(expected):
        raise BenchError(f"it gave {len(found)} results, and should have given {len(expected)}")
    if not is_neap:
        found, expected = (sorted(results, key=lambda result: result[0]) for results in (found, expected))
    for given, right in zip(found, expected, strict=True):
        if given != right:
            raise BenchError(f"it gave {given} in place of {right}")


def throughput(broker: Broker, contender: Contender, data: Dataset, concurrency: int) -> Figures:
    views, is_neap = make_views(data), contender.name == "neap"
    job = Job(broker, contender, ENRICH, partitions=data.partitions, linger_ms=LINGER_MS if is_neap else PEER_LINGER_MS)
    with job, service() as url:
        broker.write(job.input, (f'{user}\t{{"id":{number},"user":"{user}"}}' for user, number in views))
        variables = {"BENCH_SERVICE": url, "BENCH_CONCURRENCY": str(concurrency)}
        with broker.watch(job.output) as counts, job.start(**variables) as process:
            marks = [*measured_span(ENRICH, data, data.messages), data.messages]
            start, end, _ = readings_at(marks, counts, process)
            memory_mb = process.peak_memory_mb()
            verify_results(views, broker.read(job.output), is_neap)
        verify_requests(url, data.messages, concurrency)
    if left_together(start, end):
        start = Reading(0, process.started, 0, 0)
    return cost(start, end, end.outputs - start.outputs) | {"memory_mb": memory_mb}
