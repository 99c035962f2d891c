"""Recognizes a collector's scan or a coroutine's copy of its stack, which reads ASan's guards between variables."""

import re

from sanrig.core.model import Frame, Problem
from sanrig.findings.reports import Report
from sanrig.findings.sources import Sources

REASON = "A function that scans its stack on purpose read the guards between local variables."
_KINDS = ("stack-buffer-underflow", "stack-buffer-overflow", "stack-use-after-scope")
_READS_A_WORD = re.compile(r"READ of size [48]\b")  # the sanitizer's own words
_FROM_BELOW = " at offset 0 in frame"  # the same
_COPIES = re.compile(r"mem(cpy|move)$")
_STACK_BOUNDS = {"__builtin_frame_address", "__libc_stack_end", "pthread_getattr_np"}
_NO_GUARDS = '["--param=asan-stack=0"] for gcc, or ["-mllvm", "-asan-stack=0"] for clang'
_CALLERS = 2  # the function that reads, and the one that may have handed it the bounds


def scanner_in(report: Report, sources: Sources) -> Frame | None:
    """Return the frame that read the stack on purpose."""
    return _reader_of_word(report, sources) or _copier(report)


def _copier(report: Report) -> Frame | None:
    """Return a function with "stack" in its name, if it copied from below a frame and so from no variable of it."""
    if report.kind != "stack-buffer-underflow" or not report.summary.startswith("READ") or not report.stacks:
        return None
    frames = report.stacks[0].frames
    if len(frames) < 2 or not _COPIES.search(frames[0].function) or "stack" not in frames[1].function.lower():
        return None
    return frames[1] if frames[1].in_project and any(_FROM_BELOW in each.title for each in report.stacks) else None


def _reader_of_word(report: Report, sources: Sources) -> Frame | None:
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
        "Give that function __attribute__((no_sanitize_address)). If it copies the stack, use a profile whose "
        f"compile-flags leave the guards out: {_NO_GUARDS}. What would have run after it is unchecked.",
    )
