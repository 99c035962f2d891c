"""What one process logged, before symbols and source lines are known."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.model import Invocation, Leak, Stack

UNKNOWN_MODULE = "<unknown module>"
# The titles of stacks that are treated apart.
PYTHON_STACK = "called from Python"
REFERENCE_STACK = "taken at"  # of a reference that was never given back
ENTRY_STACKS = ("returned by", "taken by", "released by", "deallocator")  # their one address starts a function
HISTORY_STACKS = "history: "  # the start of titles that are only for the reader


class Evidence(Enum):
    """How far a report can be trusted without looking at its stack."""

    CERTAIN = "certain"
    INDIRECT = "indirect"  # a leak that only other leaks point to
    SUMMARY = "summary"  # only the closing line of a UBSan report
    SEEN_ONCE = "seen once"  # under Python: true only if the project's own code made the allocation
    UNSCREENED = "unscreened"  # from a tool that watches every library: true only if the build's code is in a stack
    SUSPECT = "suspect"  # the same, before the test has been run again


@frozen
class Report:
    kind: str
    summary: str
    stacks: tuple[Stack, ...] = ()
    leak: Leak | None = None
    evidence: Evidence = Evidence.CERTAIN
    test: str | None = None  # set where the process knew its test; empty for "outside any test"
    invocation: Invocation | None = None
    note: str = ""
    log: Path | None = None  # None if it was printed


def native_stacks(stacks: Iterable[Stack]) -> list[Stack]:
    """Those that may identify a finding."""
    return [stack for stack in stacks if stack.title != PYTHON_STACK and not stack.title.startswith(HISTORY_STACKS)]
