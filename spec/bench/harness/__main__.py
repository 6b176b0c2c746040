"""The command line of scripts/dev/bench."""

import argparse
import fcntl
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import asdict
from pathlib import Path

from . import page, report
from .broker import Broker
from .contenders import NAMES, Contender, jar_version, prepare_neap, prepare_peer, supports
from .plan import PROFILES, WORKLOADS
from .process import BenchError
from .results import Results
from .sections import SECTIONS, SECTIONS_WITH_PEERS, Bench
from .targets import judge
from .tools import ROOT, WORK, shell

DEFAULT_CONTENDERS = {"smoke": ["neap", "floor"], "quick": ["neap", "floor", "kafka-streams", "quix"]}


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)}: choose from {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/dev/bench",
        description="Measures Neap beside its peers on a real Kafka broker. docs/performance.md has the method.",
        epilog="One figure, quickly: scripts/dev/bench -w forward -c neap,floor -r 1 --keep",
    )
    add = parser.add_argument
    profiles = parser.add_mutually_exclusive_group()
    for profile, meaning in (
        ("smoke", "tiny sizes, Neap and the C loop only: shows that the benchmark works"),
        ("quick", "one smaller run of each, without Samza, the parallel consumer, ten million keys and schemas"),
        ("long", "larger runs, five of each; takes hours"),
    ):
        profiles.add_argument(f"--{profile}", dest="profile", action="store_const", const=profile, help=meaning)
    for short, name, known in (("s", "sections", SECTIONS), ("w", "workloads", WORKLOADS), ("c", "contenders", NAMES)):
        add(f"-{short}", f"--{name}", type=some_of(known), metavar="A,B", help=", ".join(known))
    add("-n", "--messages", type=at_least(10_000), metavar="N", help="for every run; or the keys of state or a table")
    add("-r", "--runs", type=at_least(1), metavar="N", help="of each case")
    add("--neap", type=Path, metavar="PROGRAM", help="measure this program instead of building build/neap")
    add("--against", type=Path, metavar="PROGRAM", help="only compare throughput with this other build of Neap")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a further setting for Neap")
    add("--keep", action="store_true", help="leave the broker up, with its input topics, for the next benchmark")
    add("--stop", action="store_true", help="only stop a broker that was kept")
    add("--json", type=Path, metavar="FILE", help="write every figure of every run")
    add("--render", type=Path, metavar="FILE", help="only put such a file's sections in docs/performance.md")
    arguments = parser.parse_args()

    arguments.profile = arguments.profile or "standard"
    if arguments.against:
        arguments.contenders, arguments.sections = ["neap"], ["throughput"]
    arguments.contenders = arguments.contenders or DEFAULT_CONTENDERS.get(arguments.profile, list(NAMES))
    if not arguments.sections:
        possible = SECTIONS if "neap" in arguments.contenders else SECTIONS_WITH_PEERS
        wanted = [name for name in possible if arguments.profile != "quick" or name != "schemas"]
        arguments.sections = ["throughput"] if arguments.workloads else wanted
    if "neap" not in arguments.contenders and set(arguments.sections) - set(SECTIONS_WITH_PEERS):
        parser.error(f"without neap there are only the sections {', '.join(SECTIONS_WITH_PEERS)}")
    usual = [name for name, workload in WORKLOADS.items() if arguments.profile != "quick" or not workload.is_wide]
    arguments.workloads = [WORKLOADS[name] for name in arguments.workloads or usual]
    pairs = [(name, workload) for name in arguments.contenders for workload in arguments.workloads]
    if arguments.sections == ["throughput"] and not any(supports(*pair) for pair in pairs):
        parser.error("none of these contenders can run any of these workloads")
    needed = {name for section in arguments.sections for name in SECTIONS_WITH_PEERS.get(section, ["neap"])}
    arguments.contenders = [name for name in arguments.contenders if name in needed]
    if not arguments.contenders:
        parser.error("none of these contenders runs in any of these sections")
    return arguments


def prepare(name: str, arguments: argparse.Namespace) -> Contender:
    if name != "neap":
        return prepare_peer(name)
    if not arguments.neap:
        shell("build", ROOT / "build", "neap")
    return prepare_neap((arguments.neap or ROOT / "build/neap").resolve(), arguments.set)


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, {memory_gib:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}"
    )


def run_sections(arguments: argparse.Namespace) -> Results:
    sizes = PROFILES[arguments.profile]
    if arguments.messages:
        sizes = sizes.with_messages(arguments.messages)
    if arguments.runs:
        sizes = sizes.with_runs(arguments.runs)
    shell("install_packages", "build")
    contenders = {name: prepare(name, arguments) for name in arguments.contenders}

    results = Results({"Machine": describe_machine(), "Runs": f"{sizes.runs} of each, {arguments.profile} sizes"})
    if sizes.close_repeats > 1:
        results.setup["Runs"] += f"; {sizes.runs * sizes.close_repeats} of Neap and the C loop without state"
    results.setup |= {NAMES[name]: contender.version for name, contender in contenders.items()}
    if arguments.set:
        results.setup["Further settings for Neap"] = " ".join(arguments.set)
    try:
        broker = Broker()
        results.setup["Broker"] = f"Apache Kafka {jar_version(broker.jars, 'kafka_2.13')}, on the same machine"
        bench = Bench(broker, contenders, arguments.workloads, sizes, results)
        for section in arguments.sections:
            started = time.monotonic()
            if arguments.against:
                bench.against(prepare_neap(arguments.against.resolve(), arguments.set))
            else:
                SECTIONS[section](bench)
            print(f"{section} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    finally:
        if not arguments.keep:
            Broker.stop()
        if arguments.json:
            results.save(arguments.json, [{**asdict(target), "met": target.met} for target in judge(results)])
    return results


def main() -> int:
    arguments = parse_arguments()
    if arguments.render:
        page.update(Results.load(arguments.render), ROOT / "docs/performance.md")
        return 0
    if arguments.json and not arguments.json.resolve().parent.is_dir():
        raise BenchError(f"there is no folder for {arguments.json}")
    WORK.mkdir(parents=True, exist_ok=True)
    with (WORK / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchError(f"another benchmark is using {WORK}; wait, or set NEAP_BENCH_DIR") from None
        if arguments.stop:
            Broker.stop()
            return 0
        results = run_sections(arguments)

    if arguments.profile == "smoke":
        print("\nAt these sizes the figures mean nothing.")
    print(f"\n{report.markdown(report.tables_of(results))}\n")
    # A case passes when its output was verified. Speed never decides the exit status.
    failed = sum(bool(case.errors) for case in results.cases)
    print(f"{len(results.cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (BenchError, OSError) as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
