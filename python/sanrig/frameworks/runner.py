"""The protocol of a project's own test runner, such as `make check` or `meson test`.

Each test that a runner starts gets a log folder beside the runner's, named RUNNER.SUFFIX. The test's start is announced
on the runner's console: see `MARKER`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.core.process import Command

MARKER = re.compile(rb"\x1esanrig-(start|end) ([\w.-]+) (\d{1,10})\n")  # with the test's log folder, and its pid


class OnError(Enum):
    """What the runner does after a step has failed."""

    STOP = auto()
    GO_ON = auto()  # with whatever does not depend on that step
    IGNORE = auto()  # with everything, so its exit code says nothing


@frozen
class RunnerCall:
    """One run of a runner."""

    tests: frozenset[str]  # the ids of the listed tests and the goals to run
    logs: Path
    scratch: Path  # a private folder, which goes when the results have been read
    env: Mapping[str, str]
    prefix: tuple[str, ...]  # the checker's words before a command
    on_error: OnError
    jobs: int | None  # None leaves it to the runner
    timeout: float  # for a test with no limit of its own
    most_seconds: float  # for any test
    timeout_factor: float


class RunnerResult(NamedTuple):
    """What a runner says of a test that it names."""

    id: str
    logs: str | None  # the name of its log folder, if its start was seen
    status: Status
    note: str = ""
    seconds: float | None = None
    output: bytes | None = None  # None if it went to the console
    code: int | None = None  # of the process whose start was announced, where that is the test itself


class Runner(Protocol):
    @property
    def root(self) -> Path:
        """The folder that the ids of programs are relative to."""

    @property
    def keeps_time(self) -> bool:
        """Whether it stops a test that runs too long."""

    def command(self, call: RunnerCall) -> Command:
        """Remove what would let a test be skipped, and return the command that runs them."""

    def results(self, call: RunnerCall, consoles: Mapping[str, Callable[[], str]]) -> Iterable[RunnerResult]:
        """Read the results. `consoles` gives what was printed while each test ran, by the name of its log folder."""

    def failed_goal(self, call: RunnerCall, output: str) -> str | None:
        """Return the id of the goal that the runner's output blames for its failure."""

    def keep_binaries(self, targets: Iterable[str], output: str) -> None:
        """Keep the binaries that the tests made, so that the next run need not link them.

        `targets` are those whose recipes have started programs.

        The recipes of `targets` started them.
        """
