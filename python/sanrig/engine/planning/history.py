"""What is remembered of a profile's earlier runs: durations, failures, and which tests can share a process."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sanrig.core.model import Status, TestResult


@dataclass
class History:
    seconds: dict[str, float] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    size_limits: dict[str, int] = field(default_factory=dict)  # by suite
    stateful: set[str] = field(default_factory=set)  # cases that changed their process; it is checked again each time
    overheads: dict[str, float] = field(default_factory=dict)  # by suite: a process's seconds outside its tests

    @classmethod
    def from_json(cls, stored: Any) -> "History":
        """Read a stored history. A damaged one counts as empty."""
        try:
            seconds = {name: float(value) for name, value in stored["seconds"].items()}
            limits = {name: max(1, int(value)) for name, value in stored.get("memory_limits", {}).items()}
            overheads = {name: float(value) for name, value in stored.get("overheads", {}).items()}
            return cls(seconds, set(stored["failed"]), limits, set(stored.get("stateful", ())), overheads)
        except (TypeError, KeyError, ValueError, AttributeError):
            return cls()

    def learn(self, results: Iterable[TestResult]) -> None:
        for result in results:
            if result.status is not Status.NOT_RUN:
                self.seconds[result.id] = round(_smoothed(self.seconds.get(result.id), result.seconds), 4)
                (self.failed.add if result.status.is_bad else self.failed.discard)(result.id)

    def to_json(self) -> dict[str, object]:
        return {
            "seconds": self.seconds,
            "failed": sorted(self.failed),
            "memory_limits": self.size_limits,
            "stateful": sorted(self.stateful),
            "overheads": self.overheads,
        }


def _smoothed(before: float | None, now: float) -> float:
    """Average a new duration with the old one. A small change is mostly noise, which would make shards uneven."""
    if before is None or not before / 2 <= now <= before * 2:
        return now
    return before + (now - before) / 4
