"""What earlier runs of a profile have taught: durations, failures, and which tests can share a process."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sanrig.core import files
from sanrig.core.model import Status, TestResult

HISTORY_VERSION = "1"


@dataclass
class History:
    seconds: dict[str, float] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    size_limits: dict[str, int] = field(default_factory=dict)  # by suite
    stateful: set[str] = field(default_factory=set)  # cases that changed their process; it is checked again each time
    overheads: dict[str, float] = field(default_factory=dict)  # by suite: a process's seconds outside its tests
    path: Path | None = None

    @classmethod
    def load(cls, path: Path) -> "History":
        try:
            stored = files.recall(path, HISTORY_VERSION)
            seconds = {name: float(value) for name, value in stored["seconds"].items()}
            limits = {name: max(1, int(value)) for name, value in stored.get("memory_limits", {}).items()}
            overheads = {name: float(value) for name, value in stored.get("overheads", {}).items()}
            return cls(seconds, set(stored["failed"]), limits, set(stored.get("stateful", ())), overheads, path)
        except (TypeError, KeyError, ValueError, AttributeError):
            return cls(path=path)

    def learn(self, results: Iterable[TestResult]) -> None:
        for result in results:
            if result.status is not Status.NOT_RUN:
                self.seconds[result.id] = round(_smoothed(self.seconds.get(result.id), result.seconds), 4)
                (self.failed.add if result.status.is_bad else self.failed.discard)(result.id)
        if self.path:
            stored = {
                "seconds": self.seconds,
                "failed": sorted(self.failed),
                "memory_limits": self.size_limits,
                "stateful": sorted(self.stateful),
                "overheads": self.overheads,
            }
            files.remember(self.path, HISTORY_VERSION, stored)


def _smoothed(before: float | None, now: float) -> float:
    """A small change is mostly the machine's noise, which would make the next run's shards uneven."""
    if before is None or not before / 2 <= now <= before * 2:
        return now
    return before + (now - before) / 4
