"""Every figure of one benchmark, and its JSON form."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .process import BenchError

FORMAT_VERSION = 1


@dataclass
class Case:
    """The runs of one contender on one workload."""

    section: str
    workload: str
    contender: str
    messages: int
    keys: int  # Those that the messages touch.
    partitions: int
    runs: list[dict[str, float]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.section} {self.workload} {self.contender}"

    def median(self, figure: str) -> float:
        return statistics.median(run[figure] for run in self.runs)

    def spread(self, figure: str) -> float:
        """Half of the range, as a fraction of the median."""
        values = [run[figure] for run in self.runs]
        return (max(values) - min(values)) / 2 / self.median(figure) if self.median(figure) else 0


@dataclass
class Results:
    setup: dict[str, str]
    cases: list[Case] = field(default_factory=list)

    def measured(self, section: str) -> list[Case]:
        return [case for case in self.cases if case.section == section and case.runs]

    def find(self, section: str, workload: str, contender: str = "neap") -> Case | None:
        wanted = (workload, contender)
        return next((case for case in self.measured(section) if (case.workload, case.contender) == wanted), None)

    def save(self, path: Path, targets: list[dict[str, object]]) -> None:
        path.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(self), "targets": targets}, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            document = json.loads(path.read_text())
            if document["version"] != FORMAT_VERSION:
                raise BenchError(f"{path} has format {document['version']}; this benchmark reads {FORMAT_VERSION}")
            return Results(document["setup"], [Case(**case) for case in document["cases"]])
        except (ValueError, KeyError, TypeError) as error:
            raise BenchError(f"{path} was not written by --json: {error!r}") from error
