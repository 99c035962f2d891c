"""The records that pass between sanrig and a Python test process.

This package cannot import sanrig's enums, so each `Literal` lists the values of the enum that its comment names.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

ModeName = Literal["run", "confirm", "trace"]  # frameworks.suite.Repeat
StatusName = Literal["passed", "failed", "skipped", "not-run"]  # core.model.Status
TopicName = Literal[  # frameworks.suite.Topic
    "collected",
    "collection-failed",
    "collection-skipped",
    "vendored",
    "may-split",
    "ready",
    "running",
    "done",
    "suspect",
    "may-grow",
    "library-allocation",
    "unchecked",
    "problem",
]


class Host(NamedTuple):
    """host.json: how a Python process loads and checks this build's code."""

    preload: Sequence[str] = ()  # the libraries that must be loaded first
    runtimes: Sequence[str] = ()  # the sanitizer libraries, each of which has its own log path
    is_64_bit: bool = True
    dll_folders: Sequence[str] = ()
    has_own_python: bool = False  # Windows runs a launcher that is linked with the runtime

    checks_leaks: bool = False
    traces_growth: bool = False
    compiler: Sequence[str] = ()  # the command that compiles the leak check's helper
    binaries: Sequence[str] = ()  # the project's

    # For a package, which sanrig has installed into a virtual environment
    prefix: str = ""
    site: str = ""
    packages: Mapping[str, str | None] = {}  # each top-level name, with the folder of its source if that is known
    fallback: Mapping[str, str] = {}  # the run's variables, for a process that was started without any
    logged_fallback: Mapping[str, str] = {}  # the same, with logging

    # For `sanrig leaks`, which runs the user's own command
    as_installed: bool = False
    first_folder: str | None = None  # of sys.path
    script: Sequence[str] | None = None  # Python's arguments, unless the command is pytest
    test: str = ""  # the script's name in the report
    most_runs: int | None = None  # of the script
    runs_once: bool = False  # the command runs as it is, and each of its processes checks itself


class WorkerSettings(NamedTuple):
    """worker.json: what every pytest process of a run shares."""

    arguments: Sequence[str]
    ignore: Sequence[str]  # folders that are not collected
    leaks: Literal["off", "check", "growth"]
    split: bool  # the tests may be divided among processes
    listing: str  # the file in which the first process stores the tests' names


class WorkerJob(NamedTuple):
    """job.json: what one process is to run."""

    tests: Sequence[str]
    mode: ModeName
    traced: Sequence[str]  # the tests whose allocations keep whole stacks


class RunResult(NamedTuple):
    """How one run of a test ended."""

    status: StatusName
    seconds: float
    text: str  # why it failed or was skipped


class Say(Protocol):
    """Sends sanrig a message. `name` is that of a test or a file."""

    def __call__(self, topic: TopicName, name: str = "", text: str = "") -> None: ...
