"""What the engine asks for: one process, or several procedures side by side."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

from sanrig.core.exits import Exit
from sanrig.core.frozen import frozen
from sanrig.frameworks.runner import OnError
from sanrig.frameworks.suite import Framework, Suite, Test
from sanrig.remedies.table import Remedy

Adjust = Callable[[dict[str, str]], dict[str, str]]  # changes a process's finished variables
# Given a process's id, its log folder and a function that waits for its end, says how it ended.
Attend = Callable[[int, Path, Callable[[], Exit]], Exit]


class Watch(Enum):
    """What a process does after a case that has changed its state. See `inside/native/state_watch.c`."""

    OFF = "off"
    STOP = "stop"
    GO_ON = "go-on"


@frozen
class RunOptions:
    """How one process differs from the project's own command."""

    watch: Watch = Watch.OFF
    may_fork: bool = False
    runs_all: bool = False  # with the project's own filter, so that cases which were not listed run too
    is_exclusive: bool = False  # nothing else runs meanwhile
    stop_at_failure: bool = False
    preload_runtime: bool = False  # the program is not instrumented, and loads code that is
    explain: bool = False  # slower, for fuller stacks
    to_stderr: bool = False  # raw reports, where a death test expects them
    needs_all: bool = False  # a leak that the process pins on one test may need the others to show
    repeats_tests: bool = False  # each runs several times in this process
    framework: Framework | None = None  # in place of the suite's
    variables: tuple[tuple[str, str], ...] = ()  # sanitizer options, after the test's own
    timeout_factor: float = 1.0  # multiplies the time limit
    remedies: tuple[Remedy, ...] = ()  # a process with any is never a fork
    adjust: Adjust | None = None  # a process with this is never a fork
    is_trial: bool = False  # an allocation is refused in it, and the trial has its own leak check
    on_terminal: bool = False  # the user's own command, with sanrig's input and output and no time limit
    attend: Attend | None = None  # it then decides when the process is stopped
    on_error: OnError = OnError.GO_ON  # for a runner
    may_start: Callable[[str], bool] | None = None  # which of a runner's programs, by their ids; None for all


AS_THE_PROJECT = RunOptions()


@dataclass(frozen=True, eq=False)
class Job:
    suite: Suite
    tests: tuple[Test, ...]
    options: RunOptions = AS_THE_PROJECT
    reason: str = ""  # why these tests run again; empty the first time

    @property
    def is_rerun(self) -> bool:
        return bool(self.reason)

    @property
    def framework(self) -> Framework | None:
        return self.options.framework or self.suite.framework


@frozen
class Parallel:
    steps: Sequence["Step[Any]"]
    ranks: Sequence[int] = ()  # the place of each in the run's order; by default, that of the step that asks


T = TypeVar("T")
# A procedure. For a Job it gets back the Attempt, and for a Parallel the list of what the steps returned.
Step = Generator[Job | Parallel, Any, T]
