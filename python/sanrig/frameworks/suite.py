"""Tests, the suites that they come in, and the protocol of a test framework."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.frameworks.runner import Runner


class Test(NamedTuple):
    id: str
    name: str = ""  # what its framework calls it
    group: str = ""  # the file or suite, whose tests share set-up
    disabled: bool = False
    labels: frozenset[str] = frozenset()  # besides those of its suite
    is_goal: bool = False  # it stands for the programs that a runner starts, and may get no result of its own


@frozen
class Rules:
    """The CTest properties of a suite."""

    environment: tuple[tuple[str, str | None], ...] = ()  # None unsets
    after: frozenset[str] = frozenset()  # CTest names
    fixtures_required: frozenset[str] = frozenset()
    fixtures_setup: frozenset[str] = frozenset()
    fixtures_cleanup: frozenset[str] = frozenset()
    locks: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    serial: bool = False
    processors: int = 1
    timeout: float | None = None  # infinite for a test that has turned the limit off
    required_files: tuple[str, ...] = ()
    pass_patterns: tuple[str, ...] = ()
    fail_patterns: tuple[str, ...] = ()
    skip_patterns: tuple[str, ...] = ()
    skip_code: int | None = None
    will_fail: bool = False
    signal_is_failure: bool = False  # and no crash, because a wrapper turns it into an exit code

    @property
    def fixtures_served(self) -> frozenset[str]:
        return self.fixtures_setup | self.fixtures_cleanup


class Started(NamedTuple):
    name: str


class Finished(NamedTuple):
    name: str
    status: Status
    seconds: float | None = None
    text: str = ""  # why it failed or was skipped, where the output does not say


class Topic(StrEnum):
    """What a `Message` is about. Most come from `inside/worker/pytest_worker.py`."""

    OTHER = ""
    SELECTED = "selected"  # how many cases the framework is about to run
    DONE = "done"  # all of them have run, and under pytest the check for leaks too
    RUNNING = "running"
    READY = "ready"
    COLLECTED = "collected"
    COLLECTION_FAILED = "collection-failed"
    COLLECTION_SKIPPED = "collection-skipped"
    VENDORED = "vendored"  # pytest has entered a folder of someone else's code, with tests
    MAY_SPLIT = "may-split"
    SUSPECT = "suspect"
    MAY_GROW = "may-grow"
    LIBRARY_ALLOCATION = "library-allocation"
    UNCHECKED = "unchecked"
    PROBLEM = "problem"


class Message(NamedTuple):
    """Anything else that the framework prints, which at least shows that it is running."""

    topic: Topic = Topic.OTHER
    name: str = ""
    text: str = ""


Signal = Started | Finished | Message
Reader = Callable[[str], Signal | None]


class Boundaries(NamedTuple):
    """The markers and symbols that the state watch needs, to compare a process's state between cases."""

    case_start: str  # printed, and flushed
    case_ends: tuple[str, ...]
    groups: tuple[str, ...]  # printed before a group's set-up
    own_symbols: tuple[str, ...]  # patterns for its libraries, and for its variables' mangled names from the scope on


class Repeat(StrEnum):
    """How a process runs its tests, for a framework that checks each one for leaks."""

    RUN = "run"  # each test once, to name the suspects of leaks
    CONFIRM = "confirm"  # each test several times in a row
    TRACE = "trace"  # all the tests in their order, then again, each time with fresh fixtures


class Framework(Protocol):
    @property
    def is_python(self) -> bool:
        """Whether its process is a Python that runs sanrig's worker, which sends messages even with no test."""
        return False

    def repeating(self, mode: Repeat, traced: Sequence[Test]) -> "Framework":
        """Return the framework that runs suspects again. The `traced` ones get whole stacks, and their reports."""
        return self

    @property
    def boundaries(self) -> Boundaries | None:
        """How to watch its processes' state, or None if they cannot be watched."""

    @property
    def cue(self) -> bytes:
        """Text that every line for the reader contains. Other lines are skipped."""

    @property
    def start_seconds(self) -> float:
        """Roughly how long a process takes before and after its tests."""

    @property
    def test_seconds(self) -> float:
        """The assumed duration of a test that has never run."""

    def select(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        """Return the arguments that run just these tests, which may be none. Long lists go into a file in `scratch`."""

    def select_all(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        """Return the arguments that run what the project's own command does. `tests` are those that were listed."""

    def selectable(self, tests: Sequence[Test]) -> int:
        """Return how many of the first tests `select` can name together. At least one."""

    def reader(self) -> Reader:
        """Return a function that reads one process's output, a line at a time."""


Variables = tuple[tuple[str, str], ...]


class ReportedCase(NamedTuple):
    name: str
    status: Status
    function: str = ""  # a pattern for its function in a stack


@frozen
class CaseFormat:
    """How a program that cannot list its cases reports them. See `reported.py`."""

    read: Callable[[str], Iterable[ReportedCase]]
    marker: bytes  # found in every such program
    variables: Variables = ()  # make it name every case
    select: Callable[[Sequence[str]], Variables] = lambda _: ()  # narrow it to these cases, as far as it can


class ExitJudge(Protocol):
    """How a runner other than CTest judges a test's process."""

    def __call__(self, code: int, output: str) -> tuple[Status, str]:
        """Return the status, and the reason where it needs one. `code` is negative for a signal."""


class ProgramFilter(NamedTuple):
    """Which of the programs that a runner starts the user has selected, by their ids. None stands for all."""

    is_wanted: Callable[[str], bool] | None = None
    is_allowed: Callable[[str], bool] | None = None  # it was not excluded, so it may run if a wanted one needs it


@dataclass(frozen=True, eq=False)
class Suite:
    """Tests that one command runs. With no framework it is one test, judged by its exit code and output."""

    name: str
    tests: tuple[Test, ...]
    argv: tuple[str, ...]  # empty if the program was never built
    cwd: Path
    rules: Rules = Rules()
    framework: Framework | None = None
    together: bool = False  # the project's own runner runs these tests in one process
    judge: ExitJudge | None = None  # in place of CTest's patterns, skip code and WILL_FAIL
    case_format: CaseFormat | None = None
    may_split: bool = True  # shards may stand in for that one process
    is_narrowed: bool = False  # the user selected only some of its tests
    whole: tuple[Test, ...] = ()  # all that were selected, where `tests` is one machine's share of that one process
    runner: Runner | None = None  # the project's own, which then starts the tests in place of `argv`
    reset: Callable[[], object] | None = None  # removes what its last run made; a runner does that itself
    programs: ProgramFilter = ProgramFilter()  # noqa: RUF009

    @property
    def is_python(self) -> bool:
        return self.framework is not None and self.framework.is_python

    @property
    def listed(self) -> list[Test]:
        """The tests that must each give a result."""
        return [test for test in self.tests if not test.is_goal]

    @property
    def ctest_names(self) -> list[str]:
        if self.framework and not self.together:
            return [test.id for test in self.tests]
        return [self.name]

    @property
    def reads_output(self) -> bool:
        """Whether its verdict depends on what it prints."""
        rules = self.rules
        return bool(self.judge or rules.pass_patterns or rules.fail_patterns or rules.skip_patterns)


class NativeFramework(Protocol):
    """A framework that is linked into test programs."""

    @property
    def marker(self) -> bytes:
        """Bytes that every program with this framework built in contains."""

    @property
    def library(self) -> str:
        """Part of its shared library's name."""

    def list_command(self, suite: Suite) -> tuple[str, ...] | None:
        """Return the command that lists a CTest test's cases. None if its arguments rule out running them in parts."""

    def only_case(self, suite: Suite) -> Suite | None:
        """If a CTest test runs one case by name, return a suite of that case, which can join others like it."""

    def split(self, suite: Suite, listing: str, code: int) -> Suite | None:
        """Return the test as a suite of cases, or None if the listing and its exit code make no sense."""
