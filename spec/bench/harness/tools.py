"""Finds, installs and compiles what the benchmark runs."""

import functools
import hashlib
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from .process import BenchError, output_of

SOURCES = Path(__file__).resolve().parent.parent
ROOT = SOURCES.parent.parent
SCHEMAS = SOURCES / "neap/schemas"
WORK = Path(os.environ.get("NEAP_BENCH_DIR", ROOT / "build-bench")).resolve()


def shell(*words: object) -> str:
    """Calls a function of the libraries in scripts/dev/lib, and lets it speak to the user."""
    script = 'set -e; source "$0/common.sh"; source "$0/install.sh"; "$@"'
    command = ["bash", "-c", script, str(ROOT / "scripts/dev/lib"), *map(str, words)]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise BenchError(f"{words[0]} failed")
    return result.stdout.strip()


def fingerprint(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:8]


def compile_c(name: str, sources: list[Path]) -> Path:
    program = WORK / f"{name}-{fingerprint([*sources, *SOURCES.glob('probe/*.h')])}"
    if not program.exists():
        libraries = output_of("pkg-config", "--cflags", "--libs", "rdkafka", "jansson").split()
        options = ["-std=c11", "-D_GNU_SOURCE", "-O2", "-g", "-Wall", "-Wextra", "-pthread"]
        strict = ["-Werror"] if os.environ.get("CI") else []
        output_of("cc", *options, *strict, "-o", program, *sources, *libraries)
    return program


@functools.cache
def probe_program() -> Path:
    return compile_c("probe", list(SOURCES.glob("probe/*.c")))


def generate_java(jars: Path, folder: Path) -> list[Path]:
    """The classes of the schemas, from Avro's compiler and from protoc."""
    folder.mkdir(parents=True, exist_ok=True)
    output_of("java", "-cp", f"{jars}/*", SOURCES / "jvm/CompileAvro.java", folder, *SCHEMAS.glob("*.avsc"))
    protoc = next(jars.glob("protoc-*.exe"))
    protoc.chmod(0o755)
    output_of(protoc, f"--proto_path={SCHEMAS}", f"--java_out={folder}", *SCHEMAS.glob("*.proto"))
    return list(folder.rglob("*.java"))


def compile_java(name: str) -> tuple[Path, str]:
    """Returns the folder of the contender's jars, and its class path."""
    shell("install_packages", "bench")
    jars = Path(shell("install_jars", name, SOURCES / name / "pom.xml"))
    sources = [*SOURCES.glob(f"{name}/*.java"), SOURCES / "jvm/Events.java"]
    classes = WORK / f"{name}-{fingerprint([*sources, *SCHEMAS.iterdir(), SOURCES / name / 'pom.xml'])}"
    if not (classes / "Job.class").exists():
        if name == "kafka-streams":
            sources += generate_java(jars, classes / "generated")
        output_of("javac", "-proc:none", "-cp", f"{jars}/*", "-d", classes, *sources)
    return jars, f"{classes}:{SOURCES / name}:{jars}/*"
