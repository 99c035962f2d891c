"""The last check of a run: compares the logs on disk with what was published.

It shares no logic with the parsers or the engine, so that a fault in them ends in exit 4 and not in a clean run. They
only leave it a `Trail`, whose claims it checks.
"""

import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path

from sanrig.core.events import Event
from sanrig.core.frozen import frozen
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Finding, Problem, SetAside, Status, TestResult

Successor = str | SetAside | Problem  # a string is a finding's id
Successors = Mapping[str | Path, Set[str | SetAside]]  # see `Results.successors`

_LOG_NAME = re.compile(r".*\.\d+")  # each ends with its process's id
_ALARM = re.compile(
    rb"(?P<leak>==ERROR: LeakSanitizer: detected memory leaks|<kind>Leak_|========= Leaked )"
    rb"|==ERROR: \w+Sanitizer: |SUMMARY: \w+Sanitizer: (?!\d+ byte)|<kind>\w|========= Invalid "
)
_FOUND_LEAKS = re.compile(rb"(?:^|\x1e)leaked (\d+)\0")
_HINT = "This is a fault in sanrig. Please report it, with {}"


@frozen
class Receipt:
    """What came of reading one log."""

    size: int = 0  # when it was read
    successors: frozenset[Successor] = frozenset()
    is_out_of_memory: bool = False  # which counts as its process's failure


@frozen
class Ending:
    """How one process that sanrig started has ended."""

    suite: str
    tests: tuple[str, ...]
    bad_exit: str = ""  # in words; empty for success, and if sanrig stopped the process
    is_trial: bool = False  # an allocation was refused in it, and its leaks went to the trial's own log


class Trail:
    """What the sweep needs to know of a run. It listens to the events that the reports are made of."""

    def __init__(self) -> None:
        self.receipts: dict[Path, Receipt] = {}  # by log file
        self.endings: dict[Path, Ending] = {}  # by log folder
        self.is_leak: dict[str, bool] = {}  # of each finding that was published
        self.statuses: dict[str, Status] = {}
        self.has_failures = False
        self.set_aside: set[tuple[SetAsideKind, str]] = set()  # with their reasons
        self.excused_tests: set[str] = set()
        self.problems: set[Problem] = set()

    def __call__(self, event: Event) -> None:
        match event:
            case Finding():
                self.is_leak[event.id] = event.leak is not None
            case TestResult():
                self.statuses[event.id] = event.status
                self.has_failures |= (event.own_status or event.status).is_failure
            case SetAside() if event.kind is not SetAsideKind.RUNTIME_WARNING:  # a warning stands for no report
                self.set_aside.add((event.kind, event.reason))
                self.excused_tests.update(event.tests)
            case Problem():
                self.problems.add(event)


def sweep(logs: Path, trail: Trail, successors: Successors) -> Iterator[Problem]:
    """Yield a problem for each report, leak check and bad exit that nothing published accounts for."""
    check = Sweep(trail, successors)
    for folder, _, names in os.walk(logs):
        for path in (Path(folder, name) for name in names):
            if what := check.unaccounted_in(path):
                message = f"{what} is in a log, and nothing in the report accounts for it."
                yield Problem(message, _HINT.format(path.resolve()))
        yield from check.exit_of(Path(folder))


class Sweep:
    def __init__(self, trail: Trail, successors: Successors) -> None:
        self._trail, self._successors = trail, successors
        self._reported_in = {path.parent for path, receipt in trail.receipts.items() if receipt.successors}

    def unaccounted_in(self, path: Path) -> str:
        """Describe what this file shows that the report lacks. Empty if there is nothing."""
        if path.name.startswith("processes"):
            return self._unaccounted_process(path)
        if not _LOG_NAME.fullmatch(path.name):
            return ""
        return self.unaccounted_report(path, _alarms(path))

    def unaccounted_report(self, path: Path, alarms: Mapping[bool, int]) -> str:
        """Describe a report in this log that nothing published accounts for.

        `alarms` says where the log's last leak and its last other report start, by whether it is a leak.
        """
        receipt = self._trail.receipts.get(path, Receipt())
        if any(offset >= receipt.size for offset in alarms.values()):
            return "A report that sanrig never read"
        if any(isinstance(each, str) and not self._published([each]) for each in receipt.successors):
            return "A report that sanrig has read"
        published = self._published(receipt.successors)
        if any(not isinstance(each, str) for each in published):
            return ""
        if receipt.is_out_of_memory and self._knows_of_a_failure():
            return ""
        missing = set(alarms) - {self._trail.is_leak[each] for each in published if isinstance(each, str)}
        if missing:
            return "A leak" if all(missing) else "An error"
        return ""

    def exit_of(self, folder: Path) -> Iterator[Problem]:
        ending, trail = self._trail.endings.get(folder), self._trail
        if not ending or not ending.bad_exit or trail.has_failures or trail.problems:
            return
        if folder in self._reported_in or self._published(self._successors.get(folder, ())):
            return
        if any(trail.statuses.get(test) in (Status.FINDING, Status.SKIPPED) for test in ending.tests):
            return
        if trail.excused_tests.isdisjoint(ending.tests):
            message = f"A process of {ending.suite} {ending.bad_exit}, and nothing in the report accounts for it."
            yield Problem(message, _HINT.format(folder.resolve()))

    def _unaccounted_process(self, path: Path) -> str:
        if path not in self._trail.receipts:
            return "A process that sanrig never looked at"
        ending = self._trail.endings.get(path.parent)
        if path.parent in self._reported_in or self._trail.problems or (ending and ending.is_trial):
            return ""
        return "A leak check that found leaks" if _FOUND_LEAKS.search(path.read_bytes()) else ""

    def _knows_of_a_failure(self) -> bool:
        trail = self._trail
        is_bad = any(status.is_bad for status in trail.statuses.values())
        ran_out_of_memory = any(kind is SetAsideKind.OUT_OF_MEMORY for kind, _ in trail.set_aside)
        return is_bad or bool(trail.problems) or ran_out_of_memory

    def _published(self, start: Iterable[Successor]) -> list[Successor]:
        """Follow the successors, and return those that are in the report."""
        reached = list(start)
        for each in reached:
            if isinstance(each, str):
                reached += [later for later in self._successors.get(each, ()) if later not in reached]
        return [each for each in reached if self._is_published(each)]

    def _is_published(self, successor: Successor) -> bool:
        if isinstance(successor, SetAside):
            return (successor.kind, successor.reason) in self._trail.set_aside
        if isinstance(successor, str):
            return successor in self._trail.is_leak
        return successor in self._trail.problems


def _alarms(path: Path) -> dict[bool, int]:
    """Find the offsets of the last leak and the last other report. A log can be larger than memory, so it is mapped."""
    if not path.stat().st_size:
        return {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {bool(alarm["leak"]): alarm.start() for alarm in _ALARM.finditer(data)}
