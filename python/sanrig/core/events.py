"""One ordered stream of events feeds every reporter."""

import threading
from collections.abc import Callable, Iterable

from sanrig.core.frozen import frozen
from sanrig.core.model import Finding, Problem, SetAside, Span, TestResult


@frozen
class StageStarted:
    profile: str
    text: str


@frozen
class Progress:
    """The latest line of a long step, for a live display."""

    text: str


@frozen
class Remark:
    """Something that the user should read, which does not change the verdict."""

    text: str


@frozen
class Detail:
    """What only -v shows: why a process is started, and what it prints."""

    text: str


@frozen
class CaseFinished:
    """Only for showing progress. The result has to wait for the checks at its process's exit."""

    id: str


@frozen
class TestsPlanned:
    """These tests count as not run until a result arrives."""

    profile: str
    ids: tuple[str, ...]
    workers: int
    runner: str = ""  # the project's own, which then decides how many run at once


@frozen
class Unchecked:
    profile: str
    text: str


@frozen
class Reached:
    """Whether the tests reached something. Of several partitions, one that did is enough."""

    profile: str
    topic: str
    problem: Problem | None = None
    unchecked: str = ""


@frozen
class Share:
    """The part of a profile's tests that one machine took: all of them, unless the run is a partition."""

    profile: str
    variant: str  # tells builds of one profile apart, such as those of two compilers
    number: int = 1
    total: int = 1
    plan: str = ""  # the same in all partitions that belong together
    commit: str = ""
    sources: str = ""  # a digest of the code as it was on disk, committed or not
    is_filtered: bool = False  # the user selected only some tests
    has_checker: bool = True
    checks_leaks: bool = True
    checks_growth: bool = False
    checks_pools: bool = False
    fails_allocations: bool = False  # every site, with no budget
    delays_threads: bool = False  # every site
    local_options: str = ""  # the part of a reproduce command that only suits this machine
    positions: tuple[int, ...] = ()  # of this partition's tests among them all


@frozen
class FunctionCoverage:
    name: str
    line: int
    ran: bool


@frozen
class FileCoverage:
    """Which lines of one source file ran. A line that ran in any partition has run."""

    profile: str
    file: str
    ran: tuple[int, ...]
    missed: tuple[int, ...]
    functions: tuple[FunctionCoverage, ...] = ()


@frozen
class Curve:
    label: str
    unit: str  # "bytes" or "count"
    values: tuple[int, ...]


@frozen
class Chart:
    """What a program held during a hunt for growth."""

    profile: str
    x_axis: str  # what each value stands for, such as "round"
    curves: tuple[Curve, ...]


# A later TestResult for the same test replaces the earlier one. A Finding may arrive once for each of its tests.
Statement = Unchecked | Problem | Reached | Share | FileCoverage | Chart  # about a run as a whole
STATEMENT_TYPES: dict[str, type[Statement]] = {  # by their names in report.json
    "unchecked": Unchecked,
    "problem": Problem,
    "coverage": Reached,
    "share": Share,
    "lines": FileCoverage,
    "chart": Chart,
}
Display = StageStarted | Progress | Remark | Detail | CaseFinished
Event = Display | TestsPlanned | TestResult | Finding | SetAside | Span | Statement
Emit = Callable[[Event], None]


def broadcast(listeners: Iterable[Emit]) -> Emit:
    """Hand each event to all listeners, one event at a time, whichever thread it comes from."""
    lock, everyone = threading.Lock(), tuple(listeners)

    def emit(event: Event) -> None:
        with lock:
            for listener in everyone:
                listener(event)

    return emit
