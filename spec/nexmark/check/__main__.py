"""The program behind scripts/dev/nexmark, which checks its arguments."""

import argparse
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from .oracle import TOPICS, Oracle
from .systems import Files, Kafka, RunFailed, System

# One query's waits for its group and its commits are filled with another's work.
QUERIES_AT_ONCE = 2


def check(query: str, system: System, oracle: Oracle) -> bool:
    started, records = time.monotonic(), system.work / f"{query}.tsv"
    try:
        cpu_s = sum(ending.cpu_s for ending in system.run(query))
    except RunFailed as failure:
        figures, problems = "", str(failure).splitlines()
    else:
        seconds = time.monotonic() - started
        system.fetch(query, records)
        rows, problems = oracle.compare(query, records)
        records.unlink()
        figures = f"{rows:>9} rows {seconds:6.1f} s {cpu_s:6.1f} CPU-s"
    line = f"{query:<4}{'FAIL' if problems else 'equal':<5}{figures}"
    print("\n    ".join([line, *problems]) + "\n", end="", flush=True)
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--neap", required=True)
    parser.add_argument("--job", type=Path, required=True)
    parser.add_argument("--events", type=int, required=True)
    parser.add_argument("--generator", type=Path, dest="source")
    parser.add_argument("--seed", type=int, dest="source")
    parser.add_argument("--files", action="store_true")
    parser.add_argument("queries", nargs="+")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="neap-nexmark-")))
        system = (Files if options.files else Kafka)(options.neap, options.job, work)
        if isinstance(system, Kafka):
            stack.enter_context(system.broker())
        oracle = Oracle(work, options.events, options.source)
        for topic in TOPICS:
            lines = work / f"{topic}.tsv"
            oracle.export(topic, lines)
            system.load(topic, lines)
            lines.unlink()
        pool = ThreadPoolExecutor(QUERIES_AT_ONCE)
        stack.callback(pool.shutdown, cancel_futures=True)
        passed = sum(pool.map(lambda query: check(query, system, oracle), options.queries))
    print(f"{passed} passed, {len(options.queries) - passed} failed")
    return 0 if passed == len(options.queries) else 1


sys.exit(main())
