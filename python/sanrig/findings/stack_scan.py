"""Recognizes a collector's scan of its own stack, which reads the guards that ASan puts between variables."""

import re

from sanrig.core.model import Frame, Problem
from sanrig.findings.reports import Report
from sanrig.findings.sources import Sources

REASON = "A function that scans its stack on purpose read the guards between local variables."
_KINDS = ("stack-buffer-underflow", "stack-buffer-overflow", "stack-use-after-scope")
_READS_A_WORD = re.compile(r"READ of size [48]\b")  # the sanitizer's own words
_STACK_BOUNDS = {"__builtin_frame_address", "__libc_stack_end", "pthread_getattr_np"}
_CALLERS = 2  # the function that reads, and the one that may have handed it the bounds


def scanner_in(report: Report, sources: Sources) -> Frame | None:
    """Return the frame that read a word of the stack, if it or its caller has asked for the stack's bounds."""
    if report.kind not in _KINDS or not _READS_A_WORD.match(report.summary) or not report.stacks:
        return None
    from sanrig.findings.syntax import trees

    frames = [frame for frame in report.stacks[0].frames[:_CALLERS] if frame.in_project]
    bodies = filter(None, (trees.body_at(sources.path(frame.file), frame.line) for frame in frames))
    is_scan = any(not _STACK_BOUNDS.isdisjoint(trees.tokens(body)) for body in bodies)
    return frames[0] if is_scan else None


def scan_problem(scanner: Frame) -> Problem:
    return Problem(
        f"{scanner.function} at {scanner.file}:{scanner.line} scans the stack, and ASan stops it at the first guard.",
        "Give that function __attribute__((no_sanitize_address)). What would have run after it is unchecked.",
    )
