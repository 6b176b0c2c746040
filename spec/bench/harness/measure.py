"""One run of each kind. A run returns its figures only after the job's results have been verified."""

import shutil
import statistics
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace

from .broker import Broker
from .contenders import Contender, Job
from .plan import LATENCY_RATES, LINGER_MS, QUIET_RATES, ROUNDS_PER_WINDOW, WORKLOADS, Dataset, Sizes, Workload
from .process import BenchError, Process

Figures = dict[str, float]

AUDITED = replace(WORKLOADS["count"], task="count_audited")
REPARTITION = Workload("partition_by", "repartition", "forward", all_defaults=True)
LOOKUP = Workload("lookup", "lookup", "forward", all_defaults=True)
LOOKUPS_PER_START = 1000
TASK_READY = "bench: task ready"
RELOADS_PER_RUN = 9
STALL_S = 60


@dataclass(frozen=True)
class Reading:
    outputs: int
    at: float
    cpu: float
    compiler: float


def readings_at(marks: list[int], counts: Iterator[int], process: Process) -> list[Reading]:
    """Reads the process's clocks as its output passes each of the marks."""
    readings: list[Reading] = []
    latest, latest_at = 0, time.monotonic()
    for outputs in counts:
        process.sample()
        now = time.monotonic()
        if outputs > latest:
            latest, latest_at = outputs, now
        elif now - latest_at > STALL_S:
            raise process.failure(f"it stalled after {outputs} of {marks[-1]} records")
        while outputs >= marks[len(readings)]:
            readings.append(Reading(outputs, now, process.cpu_seconds(), process.compiler_seconds()))
            if len(readings) == len(marks):
                return readings
    raise BenchError("the probe stopped watching the output")


def measured_span(workload: Workload, data: Dataset, outputs: int) -> tuple[int, int]:
    """From a third of the output, which is warm-up, to just short of the end, where buffers drain."""
    if workload.rule != "window":
        return outputs // 3, outputs * 19 // 20
    # Panes leave in bursts, so both ends are put in the middle of one.
    return outputs // data.keys // 3 * data.keys + data.keys // 2, outputs - data.keys + data.keys // 2


def left_together(start: Reading, end: Reading) -> bool:
    """With so few messages, the span begins at the process's start instead."""
    return start.outputs == end.outputs or start.cpu == end.cpu


def cost(start: Reading, end: Reading, messages: float) -> Figures:
    compiler = end.compiler - start.compiler
    cpu = end.cpu - start.cpu - compiler
    return {
        "cpu_us": cpu / messages * 1e6,
        "per_cpu_second": messages / cpu,
        "per_second": messages / (end.at - start.at),
        "measured_s": end.at - start.at,
        "compiler_s": compiler,
    }


def throughput(broker: Broker, contender: Contender, workload: Workload, data: Dataset) -> Figures:
    outputs = int(broker.probe("expect", workload.rule, data.messages, data.keys))
    low, high = measured_span(workload, data, outputs)
    job = Job(broker, contender, workload, broker.input_topic(data), data.partitions)
    with job, broker.watch(job.output) as counts, job.start() as process:
        first, start, end, last = readings_at([1, low, high, outputs], counts, process)
        expected = (job.output, workload.rule, data.messages, data.keys)
        broker.probe("verify", *expected, format=workload.format, schema_id=job.output_schema_id)
        process.sample()
        memory_mb = process.peak_memory_mb()

    if left_together(start, end):
        start, low = Reading(0, process.started, 0, 0), 0
    if workload.rule == "window":
        messages = float((high - low) * ROUNDS_PER_WINDOW)
    else:
        messages = (end.outputs - start.outputs) * data.messages / outputs
    return cost(start, end, messages) | {
        "memory_mb": memory_mb,
        "anonymous_mb": process.peak_anonymous_mb,
        "first_output_s": first.at - process.started,
        "whole_run_cpu_us": last.cpu / data.messages * 1e6,
    }


def side_by_side(
    broker: Broker, sides: list[tuple[Contender, Workload, Dataset]], runs: int
) -> Iterator[list[Figures]]:
    """Throughput runs at the same time. The machine's pace drifts by more than a close comparison's margin."""
    for _, _, data in sides:
        broker.input_topic(data)  # Or each thread would load it.
    with ThreadPoolExecutor(len(sides)) as pool:
        for _ in range(runs):
            yield list(pool.map(lambda side: throughput(broker, *side), sides))


def time_events(broker: Broker, jobs: list[Job], rate: int, seconds: float) -> list[Figures]:
    topics = [topic for job in jobs for topic in (job.input, job.output)]
    lines = broker.probe("latency", rate, int(rate * seconds), *topics).splitlines()
    names = (f"p50_ms_at_{rate}", f"p99_ms_at_{rate}")
    return [dict(zip(names, map(float, line.split()), strict=True)) for line in lines]


def latency(broker: Broker, contenders: Collection[Contender], sizes: Sizes) -> Iterator[list[Figures]]:
    """All the jobs are up together, and get their input in turns. Each run gives figures for every one.

    Neap keeps the settings of its throughput runs. The others get their best for latency: no linger.
    """
    with ExitStack() as running:
        jobs, processes = [], []
        for contender in contenders:
            linger_ms = LINGER_MS if contender.name == "neap" else 0
            jobs.append(running.enter_context(Job(broker, contender, WORKLOADS["forward"], linger_ms=linger_ms)))
            processes.append(running.enter_context(jobs[-1].start()))
            if sizes.warm_up_seconds:
                on_jvm = contender.name in ("kafka-streams", "samza")
                time_events(broker, jobs[-1:], max(LATENCY_RATES), sizes.warm_up_seconds * (2 if on_jvm else 0.2))
        for _ in range(sizes.runs):
            run: list[Figures] = [{} for _ in jobs]
            for rate in LATENCY_RATES:
                seconds = sizes.latency_seconds * (1 if rate == min(LATENCY_RATES) else 0.3)
                for figures, percentiles in zip(run, time_events(broker, jobs, rate, seconds), strict=True):
                    figures.update(percentiles)
            for process in processes:
                process.sample()
            yield run


def repartition(broker: Broker, neap: Contender, sizes: Sizes) -> Iterator[Figures]:
    with Job(broker, neap, REPARTITION) as job, job.start() as process:
        for _ in range(sizes.runs):
            figures: Figures = {}
            for rate in QUIET_RATES:
                figures |= time_events(broker, [job], rate, sizes.latency_seconds)[0]
            process.sample()
            yield figures


def count_everything(broker: Broker, job: Job, process: Process, data: Dataset) -> None:
    with broker.watch(job.output) as counts:
        readings_at([data.messages], counts, process)
    broker.probe("verify", job.output, AUDITED.rule, data.messages, data.keys)


def build_state(broker: Broker, job: Job, data: Dataset) -> float:
    """Runs the job over all of its input, and stops it. Returns its anonymous MB."""
    with job.start() as process:
        count_everything(broker, job, process, data)
        process.stop()
    return process.peak_anonymous_mb


def check_tallies(process: Process, data: Dataset) -> None:
    """Compares what its tasks said that they held when they closed."""
    tallies = [match for _, match in process.matches(r"bench: (\d+) keys total (\d+)")]
    keys, total = (sum(int(tally[group]) for tally in tallies) for group in (1, 2))
    if (keys, total) != (data.keys, data.messages):
        raise process.failure(f"its state has {keys} keys that total {total}, for {data}")


def audit(job: Job, data: Dataset) -> tuple[float, float]:
    """Starts the job again and checks its whole state. Returns the seconds to be ready, and anonymous MB."""
    with job.start(BENCH_AUDIT="1") as process:
        ready = process.wait_for(TASK_READY, data.partitions)
        process.sample()
        process.stop()
    check_tallies(process, data)
    return ready - process.started, process.peak_anonymous_mb


def idle(broker: Broker, neap: Contender, data: Dataset, seconds: float) -> Figures:
    with Job(broker, neap, AUDITED, broker.input_topic(data)) as job, job.start() as process:
        count_everything(broker, job, process, data)
        time.sleep(min(seconds, 2))  # The last checkpoint is still to come.
        before = process.cpu_seconds()
        time.sleep(seconds)
        process.sample()
        return {"core_percent": (process.cpu_seconds() - before) / seconds * 100}


def memory(broker: Broker, neap: Contender, workload: Workload, data: Dataset) -> Figures:
    """The run ends with a clean stop, since that is when every task writes its local copy."""
    outputs = int(broker.probe("expect", workload.rule, data.messages, data.keys))
    job = Job(broker, neap, workload, broker.input_topic(data), data.partitions)
    with job, broker.watch(job.output) as counts, job.start() as process:
        readings_at([outputs], counts, process)
        broker.probe("verify", job.output, workload.rule, data.messages, data.keys)
        return {"memory_mb": process.stop()}


def state(broker: Broker, neap: Contender, data: Dataset, runs: int) -> Iterator[Figures]:
    """The state is built once. Each run restarts the job with its local copy, and then without."""
    with Job(broker, neap, AUDITED, broker.input_topic(data)) as job:
        building_mb = build_state(broker, job, data)
        for _ in range(runs):
            restart_s, restart_mb = audit(job, data)
            shutil.rmtree(job.state_folder)
            restore_s, restore_mb = audit(job, data)
            anonymous_mb = max(building_mb, restart_mb, restore_mb)
            yield {"restart_s": restart_s, "restore_s": restore_s, "anonymous_mb": anonymous_mb}


def look_up(broker: Broker, job: Job, rows: Dataset, output: str, **variables: str) -> tuple[float, Process]:
    """Runs the job on new input, whose events are rows of its table. Returns the seconds to its first output."""
    broker.probe("load", job.input, LOOKUPS_PER_START, rows.keys)
    variables |= {"BENCH_TABLE": broker.input_topic(rows), "BENCH_OUTPUT": output}
    with broker.watch(output) as counts, job.start(**variables) as process:
        first, _ = readings_at([1, LOOKUPS_PER_START], counts, process)
        broker.probe("verify", output, LOOKUP.rule, LOOKUPS_PER_START, rows.keys)
        process.stop()
    return first.at - process.started, process


def table(broker: Broker, neap: Contender, rows: Dataset) -> Figures:
    """A new job's first start, and its second on the same state folder. The whole table is then checked."""
    with Job(broker, neap, LOOKUP) as job:
        second_output = f"{job.output}-again"
        broker.probe("create", second_output, rows.partitions)
        first_start_s, _ = look_up(broker, job, rows, job.output)
        restart_s, process = look_up(broker, job, rows, second_output, BENCH_AUDIT="1")
    check_tallies(process, rows)
    return {"first_start_s": first_start_s, "restart_s": restart_s}


def reload(broker: Broker, neap: Contender, data: Dataset, runs: int) -> Iterator[Figures]:
    """Both pauses are timed from outside: from the signal until the last task's `init` has run again."""
    with Job(broker, neap, AUDITED, broker.input_topic(data)) as job:
        build_state(broker, job, data)
        for _ in range(runs):
            with job.start() as process:
                pauses = []
                process.wait_for(TASK_READY, data.partitions)
                for generation in range(2, RELOADS_PER_RUN + 2):
                    time.sleep(0.1)
                    signalled = time.monotonic()
                    process.reload()
                    pauses.append(process.wait_for(TASK_READY, generation * data.partitions) - signalled)
                time.sleep(0.1)
                signalled = time.monotonic()
                process.stop()
                stop_s = time.monotonic() - signalled
            logged = [float(match[1]) for _, match in process.matches(r"reloaded: .*\(paused ([\d.]+) ms")]
            if len(logged) != RELOADS_PER_RUN:
                raise process.failure(f"it logged {len(logged)} of {RELOADS_PER_RUN} reloads")
            start_s, _ = audit(job, data)
            yield {
                "reload_ms": statistics.median(pauses) * 1e3,
                "logged_reload_ms": statistics.median(logged),
                "stop_and_start_ms": (stop_s + start_s) * 1e3,
            }
