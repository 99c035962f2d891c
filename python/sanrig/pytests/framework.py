"""Reads what `inside/worker/pytest_worker.py` prints: one marked line of JSON for each thing that happens."""

import json
from collections.abc import Sequence
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.frameworks.suite import Finished, Message, Reader, Repeat, Signal, Started, Test, Topic
from sanrig.inside.protocol import WorkerJob

MARK = "\x1esanrig "


@frozen
class Pytest:
    mode: Repeat = Repeat.RUN
    traced: tuple[Test, ...] = ()  # their allocations keep whole stacks, and their leaks are reported
    is_python: bool = True
    boundaries: None = None
    cue: bytes = MARK.encode()
    start_seconds: float = 0.15
    test_seconds: float = 0.03

    def repeating(self, mode: Repeat, traced: Sequence[Test]) -> "Pytest":
        return Pytest(mode, tuple(traced))

    def select(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        job = WorkerJob([test.name for test in tests], self.mode.value, [test.name for test in self.traced])
        (scratch / "job.json").write_text(json.dumps(job._asdict()), encoding="utf-8")
        return [str(scratch / "job.json")]

    def select_all(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        return self.select(tests, scratch)

    def selectable(self, tests: Sequence[Test]) -> int:
        return len(tests)

    def reader(self) -> Reader:
        return read_line


def read_line(line: str) -> Signal | None:
    _, mark, payload = line.partition(MARK)
    if not mark:
        return None
    try:
        topic, name, *rest = json.loads(payload)
        if topic == "finished":
            return Finished(name, Status(rest[0]), float(rest[1]), str(rest[2]))
        return Started(name) if topic == "started" else Message(Topic(topic), name, *rest)
    except (ValueError, TypeError, IndexError):
        return None  # another thread wrote into the middle of the line
