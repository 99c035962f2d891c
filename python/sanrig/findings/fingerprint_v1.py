"""Computes the ids of version 1 baselines and SARIF's `sanrigFinding/v1`. Stored files depend on every detail here."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import PurePath

from sanrig.core.files import digest
from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Leak, Stack
from sanrig.findings.reports import native_stacks
from sanrig.findings.sources import Sources

_FRAME_LIMIT = 64
_ALLOCATOR = re.compile(r"(?i)(\w*_|x|my)?(m|c|re)alloc|\w*strn?dup|operator new.*|allocate")
_TEST_CODE = re.compile(r"(?i)test|^main$")


def v1_id(kind: FindingKind, stacks: Sequence[Stack], leak: Leak | None, sources: Sources) -> str:
    stacks = v1_stacks(stacks)
    anchors = _anchors(kind, stacks)
    if anchors:
        return digest(kind.value, sorted({describe(frame, sources) for frame in anchors}))
    if leak:
        return digest(kind.value, leak.python_type or leak.bytes // max(leak.blocks, 1))
    frames = stacks[0].frames[:4] if stacks else ()
    return digest(kind.value, [frame.function or (PurePath(frame.module).name, frame.offset) for frame in frames])


def v1_stacks(stacks: Sequence[Stack]) -> list[Stack]:
    """Reduce the stacks to what a report held in version 1."""
    return [_cut(stack) for stack in native_stacks(stacks) if stack.kind is not StackKind.TAKEN_AT]


def _cut(stack: Stack) -> Stack:
    """Cut a stack to the frame limit. Inlined calls share an address, and count as one frame."""
    calls = groupby(stack.frames, lambda frame: (frame.module, frame.offset))
    return stack.with_frames(tuple(frame for _, inlined in islice(calls, _FRAME_LIMIT) for frame in inlined))


def _anchors(kind: FindingKind, stacks: Sequence[Stack]) -> list[Frame]:
    own = [[f for f in stack.frames if f.in_project] for stack in stacks]
    if kind.is_race:  # either side may be seen first
        return [frames[0] for frames in own[:2] if frames] or [frames[0] for frames in own if frames][:1]
    frames = next(filter(None, own), [])
    # Every leak in a project may pass through its own xmalloc. The callers tell them apart.
    is_wrapper = kind is FindingKind.LEAK and len(frames) > 1 and _ALLOCATOR.fullmatch(last_name(frames[0]))
    if is_wrapper and not _TEST_CODE.search(frames[1].function):
        return [frames[0], replace(frames[1], line=0)]  # the parts of one lost object are one leak
    return frames[:1]


def describe(frame: Frame, sources: Sources) -> tuple[str, str, str, int]:
    """Describe a frame by its line's text, not its number. A count tells identical lines in one function apart."""
    lines = sources.lines(frame.file)[: frame.line]
    text = "".join(lines[-1].split()) if lines and len(lines) == frame.line else str(frame.line)
    duplicates = 0
    for earlier in reversed(lines[:-1]):
        if earlier[:1].isalpha() or earlier.startswith("}"):
            break
        duplicates += "".join(earlier.split()) == text
    is_portable = not PurePath(frame.file).is_absolute() and not frame.file.startswith(".sanrig/")
    return frame.file if is_portable else PurePath(frame.file).name, last_name(frame), text, duplicates


def last_name(frame: Frame) -> str:
    """Return the unqualified name of a frame's function, without a test framework's number.

    Compilers differ on the scopes of an inlined function, and frameworks number their functions by position.
    """
    return re.sub(r"(?i)(DOCTEST_ANON_|C_?A_?T_?C_?H).*\d+$", r"\1", frame.function.rpartition("::")[2])
