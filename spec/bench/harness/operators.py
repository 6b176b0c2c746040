"""Runs of the streams API's operators, with all of Neap's defaults. Each checks its results before it gives figures."""

import json
import os
import threading
import time
from collections import Counter
from collections.abc import Iterable
from itertools import chain

from .broker import Broker
from .contenders import Contender, Job
from .measure import TASK_READY, Figures, readings_at
from .plan import Workload
from .process import PATIENCE_S, BenchError, Process
from .scenarios import Batch, Scenario

PARTITIONS = 2
GRAPH = Workload("operators", "graphs", "", all_defaults=True, folder="neap/operators")
SAVE_INTERVAL_S = 30  # As in core/runtime/checkpoint.c.
SAVE_QUIET_S = 1


def variables(scenario: Scenario) -> dict[str, str]:
    return {"BENCH_GRAPH": scenario.graph, "BENCH_SIZE": str(scenario.size)}


def new_job(broker: Broker, neap: Contender) -> Job:
    job = Job(broker, neap, GRAPH, partitions=PARTITIONS)
    broker.probe("create", f"{job.input}-right", PARTITIONS)
    return job


def feed(broker: Broker, job: Job, batch: Batch, partition: int | None = None) -> None:
    broker.write(f"{job.input}-right", batch.right(), partition)
    broker.write(job.input, batch.left(), partition)


def verify(scenario: Scenario, found: list[str]) -> None:
    expected = list(chain.from_iterable(batch.results() for batch in scenario.batches))
    if len(found) != len(expected):
        raise BenchError(f"it gave {len(found)} results, and should have given {len(expected)}")
    if scenario.only_final:
        found, expected = (list({line.split()[0]: line for line in lines}.values()) for lines in (found, expected))
    if missing := Counter(expected) - Counter(found):
        wrong = Counter(found) - Counter(expected)
        raise BenchError(f"{missing.total()} results are wrong: it gave {min(wrong)!r}, but not {min(missing)!r}")


def on_kafka(broker: Broker, neap: Contender, scenario: Scenario) -> Figures:
    """A whole run, so that its last checkpoint and the save of its local copy count too."""
    with new_job(broker, neap) as job:
        for batch in scenario.batches:
            feed(broker, job, batch)
        with job.start("--until", "end", **variables(scenario)) as process:
            memory_mb, cpu_s = process.finish()
        found = broker.read(job.output)
    verify(scenario, found)
    return {"results": len(found), "cpu_us": cpu_s / len(found) * 1e6, "memory_mb": memory_mb}


def as_records(lines: Iterable[str]) -> Iterable[str]:
    return ('{{"key":"{}","value":{}}}\n'.format(*line.split("\t")) for line in lines)


def on_files(broker: Broker, neap: Contender, scenario: Scenario, keeps_state: bool) -> Figures:
    with Job(broker, neap, GRAPH, partitions=1) as job:
        source, results = job.folder / "input.jsonl", job.folder / "results.jsonl"
        with source.open("w") as file:
            for batch in scenario.batches:
                file.writelines(as_records(batch.left()))
        arguments = ["--input", f"left={source}", "--input-format", "records", "--output", f"results={results}"]
        places = {"BENCH_BROKERS": ""} | ({} if keeps_state else {"BENCH_STATE_DIR": ""})
        with job.start(*arguments, **places, **variables(scenario)) as process:
            memory_mb, cpu_s = process.finish()
        with results.open() as file:
            found = [f"{each['key']}\t{each['value']}".replace(" ", "") for each in map(json.loads, file)]
    verify(scenario, found)
    return {"results": len(found), "cpu_us": cpu_s / len(found) * 1e6, "memory_mb": memory_mb}


def cause_save(broker: Broker, job: Job, process: Process, last_save: float) -> float:
    """Has the first task save its local copy as it does by default, and returns the time at which it has.

    That follows the first checkpoint after the interval, so it gets tombstones, which change only its offset.
    """

    def written() -> list[int]:
        return [file.stat().st_mtime_ns for file in job.state_folder.rglob("task-0.mdb")]

    time.sleep(max(last_save + SAVE_INTERVAL_S - time.monotonic(), 0))
    before = latest = written()
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        if latest == before:
            broker.write(job.input, ["absent\t"], 0)
        time.sleep(SAVE_QUIET_S)
        process.sample()
        previous, latest = latest, written()
        if before != previous == latest:
            return time.monotonic()
    raise process.failure("it never saved its local copy")


def hot_key(broker: Broker, neap: Contender, scenario: Scenario, delay_s: float, awaits_saves: bool) -> Figures:
    """All input goes to the first of two tasks of a live job, and the second times the gaps between its turns."""
    time.sleep(delay_s)
    with new_job(broker, neap) as job, job.start(BENCH_GAPS="1", **variables(scenario)) as process:
        last_save, results = process.wait_for(TASK_READY, 1), 0
        if awaits_saves:  # This thread is the job's own. Its work on input and results must not take the job's core.
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        for batch in scenario.batches:
            feed(broker, job, batch, 0)
            results += sum(1 for _ in batch.results())
            with broker.watch(job.output) as counts:
                readings_at([results], counts, process)
            if awaits_saves:
                last_save = cause_save(broker, job, process, last_save)
        process.stop()
        verify(scenario, broker.read(job.output))
    [(_, gaps)] = process.matches(r"bench: longest gaps (\S+) (\S+) (\S+)")
    return dict(zip(("gap_ms", "unshared_gap_ms", "gap_cpu_ms"), map(float, gaps.groups()), strict=True))
