"""Child processes, and what the kernel knows about their CPU time and memory."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

PATIENCE_S = 300


class BenchError(Exception):
    """A run that gives no figure: a program failed or stalled, or its output was wrong."""


def output_of(*command: object, environment: Mapping[str, str] | None = None, text: str | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, env=os.environ | dict(environment or {}), input=text, capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchError(f"{Path(words[0]).name} {' '.join(words[1:2])} failed: {result.stderr.strip()}")
    return result.stdout.strip()


class Process:
    """A running contender. Each line that it prints is kept, with the time of its arrival."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], folder: Path) -> None:
        self.peak_anonymous_mb = 0.0
        self._lines: list[tuple[float, str]] = []
        self._printed = threading.Condition()
        self.started = time.monotonic()
        self._child = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.kill()
        self._child.wait()

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as lines:
            for line in lines:
                with self._printed:
                    self._lines.append((time.monotonic(), line.decode(errors="replace").rstrip()))
                    self._printed.notify()

    def failure(self, what: str) -> BenchError:
        return BenchError("\n    ".join([what, *(line for _, line in self._lines[-30:])]))

    def matches(self, pattern: str) -> list[tuple[float, re.Match[str]]]:
        return [(at, match) for at, line in self._lines if (match := re.search(pattern, line))]

    def wait_for(self, pattern: str, count: int) -> float:
        """Returns the time at which the count-th line that matches was printed."""
        deadline = time.monotonic() + PATIENCE_S
        with self._printed:
            while len(found := self.matches(pattern)) < count:
                if time.monotonic() > deadline:
                    raise self.failure(f"it never printed {pattern!r}")
                if not self._printed.wait(0.05):
                    self.sample()
        return found[count - 1][0]

    def sample(self) -> None:
        """Checks that it still runs. The kernel keeps no peak of anonymous memory, so this does."""
        if self._child.poll() is not None:
            raise self.failure(f"it exited with status {self._child.returncode}")
        self.peak_anonymous_mb = max(self.peak_anonymous_mb, self._status_mb("RssAnon"))

    def _status_mb(self, field: str) -> float:
        match = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self._child.pid}/status").read_text())
        return int(match[1]) * 1024 / 1e6 if match else 0

    def peak_memory_mb(self) -> float:
        return self._status_mb("VmHWM")

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, ended ones too, by the clock of clock_getcpuclockid(3)."""
        return time.clock_gettime((~self._child.pid << 3) | 2)

    def compiler_seconds(self) -> float:
        """The part of that which a JVM spent compiling."""
        ticks = 0
        for thread in Path(f"/proc/{self._child.pid}/task").iterdir():
            with suppress(OSError):
                name, _, fields = (thread / "stat").read_text().rpartition(")")
                if re.search(r"\(C[12] Compiler", name):
                    ticks += sum(map(int, fields.split()[11:13]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def reload(self) -> None:
        self._child.send_signal(signal.SIGHUP)

    def stop(self) -> float:
        """Stops it as an operator would, and insists on a clean exit. Returns its peak MB, the stop included."""
        peak_mb = self.peak_memory_mb()
        self._child.terminate()
        return max(peak_mb, self.finish(PATIENCE_S)[0])

    def finish(self, patience_s: float = 6 * PATIENCE_S) -> tuple[float, float]:
        """Waits for a clean exit. Returns its peak MB and its CPU seconds."""
        peak_mb = 0.0
        deadline = time.monotonic() + patience_s
        while self._reader.is_alive() and time.monotonic() < deadline:
            self._reader.join(0.01)
            peak_mb = max(peak_mb, self.peak_memory_mb())
        if self._reader.is_alive():
            raise self.failure("it did not stop")
        cpu_s = self.cpu_seconds()  # The kernel keeps this until the wait.
        if self._child.wait() != 0:
            raise self.failure("it did not stop cleanly")
        return peak_mb, cpu_s
