"""What one process logged, before symbols and source lines are known."""

import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Invocation, Leak, Stack

UNKNOWN_MODULE = "<unknown module>"
_DISTANCE = re.compile(r"(\d+) bytes (after|before|to the)")


class EvidenceLevel(Enum):
    """How far a report can be trusted without looking at its stack."""

    CERTAIN = "certain"
    INDIRECT = "indirect"  # a leak that only other leaks point to
    SUMMARY = "summary"  # only the closing line of a UBSan report
    SEEN_ONCE = "seen once"  # under Python: true only if the project's own code made the allocation
    UNSCREENED = "unscreened"  # from a tool that watches every library: true only if the build's code is in a stack
    SUSPECT = "suspect"  # the same, before the test has been run again
    UNDECIDED = "undecided"  # it rose, and the run was too short to tell growth from a cache that fills


@frozen
class Report:
    kind: FindingKind
    summary: str
    stacks: tuple[Stack, ...] = ()
    leak: Leak | None = None
    evidence: EvidenceLevel = EvidenceLevel.CERTAIN
    test: str | None = None  # set where the process knew its test; empty for "outside any test"
    invocation: Invocation | None = None
    note: str = ""
    log: Path | None = None  # None if it was printed
    distance: int = 0  # bytes between a bad access and the block that the checker names


def distance_in(description: str) -> int:
    """Read `Report.distance` from a checker's description of an address. They all word it alike."""
    match = _DISTANCE.search(description)
    return int(match[1]) if match else 0


def native_stacks(stacks: Iterable[Stack]) -> list[Stack]:
    """Return the stacks that may identify a finding."""
    return [stack for stack in stacks if stack.kind not in (StackKind.PYTHON, StackKind.HISTORY)]
