"""The plain data that moves from the tests to the reports."""

from dataclasses import dataclass, field
from enum import StrEnum

from sanrig.core.kinds import FindingKind, SetAsideKind, StackKind

WORKER_ARGUMENTS = ("-m", "sanrig_inside")  # start the Python process that runs the tests


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    FINDING = "finding"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"
    NOT_RUN = "not-run"

    @property
    def is_failure(self) -> bool:
        """Whether the test went wrong without a finding."""
        return self in (Status.FAILED, Status.CRASHED, Status.TIMEOUT)

    @property
    def is_bad(self) -> bool:
        return self.is_failure or self is Status.FINDING

    @property
    def ran(self) -> bool:
        return self not in (Status.SKIPPED, Status.NOT_RUN)

    @property
    def rank(self) -> int:
        """The precedence of this status. Of two results for one test, the higher counts."""
        return ("not-run", "skipped", "passed", "failed", "timeout", "crashed", "finding").index(self)


@dataclass(frozen=True, slots=True)
class TestResult:
    id: str
    profile: str
    status: Status
    seconds: float = 0.0
    note: str = ""
    output: str = ""  # kept only for tests that went wrong
    flaky: bool = False
    own_status: Status | None = None  # of a test with findings: its verdict apart from them, where one was seen
    known: bool = False  # all its findings are in the baseline

    @property
    def has_failed(self) -> bool:
        """Whether the test fails the run. One with a baselined finding still does if its own checks fail."""
        if self.known and self.own_status:
            return self.own_status.is_failure
        return self.status.is_failure


@dataclass(frozen=True, slots=True)
class Frame:
    """A place in the code: an address in a module, and its source line once that is known."""

    module: str = ""
    offset: int = 0
    function: str = ""
    file: str = ""  # relative to the project's folder when it lies inside
    line: int = 0
    in_project: bool = False


@dataclass(frozen=True, slots=True)
class Stack:
    title: str
    frames: tuple[Frame, ...]  # innermost first
    kind: StackKind = field(default=StackKind.OTHER, compare=False)  # for the analysis; report.json leaves it out

    @staticmethod
    def of(kind: StackKind, frames: tuple[Frame, ...]) -> "Stack":
        """Make a stack with its kind's usual title."""
        return Stack(kind.value, frames, kind)

    def with_frames(self, frames: tuple[Frame, ...]) -> "Stack":
        return Stack(self.title, frames, self.kind)


@dataclass(frozen=True, slots=True)
class Location:
    file: str
    line: int
    function: str


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The source lines around a location."""

    first_line: int
    lines: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Leak:
    """The memory that one run of a test leaks."""

    bytes: int
    blocks: int
    python_type: str = ""
    unassigned: int = 0  # blocks that the process lost indirectly, through this leak or another
    period: str = "in each run"  # in which growth adds this much


@dataclass(frozen=True, slots=True)
class Loss:
    """How many blocks one test leaks through one finding."""

    test: str  # empty outside any test
    blocks: int


@dataclass(frozen=True, slots=True)
class Excess:
    """A leak that is larger than in the baseline."""

    test: str
    blocks: int
    recorded: int


@dataclass(frozen=True, slots=True)
class Invocation:
    """How a process was started."""

    program: str
    arguments: tuple[str, ...]
    folder: str


@dataclass(frozen=True, slots=True)
class Finding:
    id: str
    kind: FindingKind
    summary: str
    location: Location | None
    stacks: tuple[Stack, ...] = ()
    excerpt: Excerpt | None = None
    leak: Leak | None = None
    tests: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    reproduce: str = ""
    note: str = ""
    known: bool = False  # it is in the baseline
    invocation: Invocation | None = None  # of the process that hit it
    allocation: str = ""  # the site whose allocation had to be refused for it to happen
    delay: str = ""  # the site at which a thread had to be delayed for it to happen
    calls: tuple[str, ...] | None = None  # "caller > callee", on all the paths to it; None in older reports
    new_calls: tuple[str, ...] = ()  # those that its entry in the baseline lacks
    v1_ids: tuple[str, ...] = ()  # what it is called in baselines of version 1
    digests: tuple[str, ...] = ()  # "file:digest" of each function that it involves
    sites: tuple[str, ...] = ()  # where reports are grouped by a common cause: the id that each would have alone
    new_sites: tuple[str, ...] = ()  # those that its entry in the baseline lacks
    losses: tuple[Loss, ...] = ()
    excesses: tuple[Excess, ...] = ()

    @property
    def is_from_trial(self) -> bool:
        """Whether it took a refused allocation or a delay. The test's ordinary run then went on to its end."""
        return bool(self.allocation or self.delay)


@dataclass(frozen=True, slots=True)
class KnownFinding:
    """An entry of the baseline. Its id, calls, sites and blocks are matched. The rest tells when it is fixed."""

    id: str
    kind: FindingKind = FindingKind.UNSTATED
    file: str = ""
    function: str = ""
    code: str = ""
    test: str = ""  # one that showed it
    profiles: tuple[str, ...] = ()
    note: str = ""  # the user's own
    allocation: str = ""  # set if only --fail-allocations can show it
    delay: str = ""  # the same for --delay-threads
    calls: tuple[str, ...] | None = None  # None accepts any path, and an id of version 1
    digests: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    varies: bool = False  # the user's own: any number of blocks is accepted
    blocks: tuple[Loss, ...] | None = None  # None accepts any number, and an id of version 2
    changed: bool = False  # its code differs from what was recorded; never in the file


@dataclass(frozen=True, slots=True)
class Baseline:
    entries: tuple[KnownFinding, ...] = ()
    tests: tuple[str, ...] = ()  # digests of those whose leaks were recorded, also where they had none


@dataclass(frozen=True, slots=True)
class Problem:
    """A reason why the run cannot vouch for the code."""

    message: str
    hint: str = ""
    command: str = ""  # for a shell; it is likely to get past the problem


@dataclass(frozen=True, slots=True)
class SetAside:
    """Evidence that was seen and does not count against the code."""

    kind: SetAsideKind
    reason: str
    tests: tuple[str, ...] = ()
    profile: str = ""


@dataclass(frozen=True, slots=True)
class Span:
    """One test process on the timeline, in seconds since the run began."""

    profile: str
    suite: str
    tests: int
    worker: int
    start: float
    end: float
    log: str  # its folder of raw logs, relative to the report folder
    machine: str = ""  # named in a merged report
    reason: str = ""  # why these tests ran again
