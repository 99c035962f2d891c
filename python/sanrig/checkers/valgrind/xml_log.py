"""Reads the XML log of Valgrind's Memcheck. See xml-output-protocol4.txt in its sources.

No XML parser would do: a killed process leaves its log cut, and a forked child repeats the preamble in its parent's.
"""

import os
import re
from collections.abc import Iterator
from html import unescape

from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Leak, Stack
from sanrig.findings.reports import EvidenceLevel, Report, distance_in

# By Valgrind's kind and words, the name that ASan has for the same bug, so that one baseline serves both.
_KINDS = (
    (r"Uninit\w+ |(SyscallParam|ClientCheck|CoreMemError) .*[Uu]ninitialised", FindingKind.UNINITIALIZED),
    (r"InvalidFree .* is 0 bytes inside a block of size [\d,]+ free'd", "double-free"),
    (r"InvalidFree ", "bad-free"),
    (r"MismatchedFree ", "alloc-dealloc-mismatch"),
    (r"Overlap .*? in (?:__)?(memcpy|strn?cpy|strn?cat)", r"\1-param-overlap"),
    (r".* bytes inside a block of size [\d,]+ free'd", "heap-use-after-free"),
    (r".* bytes (after|before|inside) an? (unallocated |recently re-allocated )?block of size", "heap-buffer-overflow"),
    (r"Invalid(Read|Write|Jump) .* Address 0x[0-9a-f]{1,3} is not stack'd", "SEGV"),
)
_STACK_KINDS = (
    (r"Address .* free'd", StackKind.FREED),
    (r"Address .* (alloc'd|client-defined)|Block was alloc'd at", StackKind.ALLOCATED),
    (r"Uninitialised value was created by", StackKind.ORIGIN),
)
_PART = re.compile(r"<(what|auxwhat|text|stack)>(.*?)</\1>", re.DOTALL)


def parse_valgrind(log: str) -> list[Report]:
    """Parse the reports in a log. An error of a kind that is new to sanrig counts under Valgrind's name for it."""
    return [_report(part.partition("</error>")[0]) for part in log.split("<error>")[1:]]


def program_in(log: str) -> str:
    return _field(log.partition("<argv>")[2], "exe")


def is_finished(log: str) -> bool:
    return "</valgrindoutput>" in log


def suppressions_in(log: str) -> list[str]:
    """Return the names of the suppressions that Valgrind itself applied."""
    return [unescape(name) for name in re.findall(r"<name>([^<]*)</name>", log.partition("<suppcounts>")[2])]


def _report(error: str) -> Report:
    name = _field(error, "kind")
    parts = _PART.findall(error)
    sentences = [unescape(text).strip() for tag, text in parts if tag != "stack"]
    if name.startswith("Leak_"):
        leak = Leak(_number(error, "leakedbytes"), _number(error, "leakedblocks"))
        stacks = [Stack.of(StackKind.ALLOCATED, stack.frames) for stack in _stacks(parts)]
        return Report(
            FindingKind.LEAK, "", tuple(stacks) or (Stack.of(StackKind.ALLOCATED, ()),), leak, EvidenceLevel.UNSCREENED
        )
    kind = _kind(name, sentences)
    # A block that the project has freed too early may be touched by others alone, so a bad access counts anywhere.
    evidence = EvidenceLevel.UNSCREENED if kind is FindingKind.UNINITIALIZED else EvidenceLevel.CERTAIN
    summary = _summary(sentences, with_address=kind is not FindingKind.UNINITIALIZED)
    return Report(kind, summary, _origin_second(list(_stacks(parts))), evidence=evidence, distance=distance_in(summary))


def _kind(name: str, sentences: list[str]) -> FindingKind:
    words = " ".join([name, *sentences, ""])[:2000]
    for pattern, kind in _KINDS:
        if match := re.match(pattern, words):
            return FindingKind(match.expand(kind))
    return FindingKind("-".join(re.findall(r"[A-Z][a-z]*", name)).lower() or "unknown")


def _summary(sentences: list[str], with_address: bool = False) -> str:
    places = [text for text in sentences[1:] if with_address and text.startswith("Address ")]
    text = ", ".join([*sentences[:1], *places[:1]])
    return re.sub(r"Address 0x[0-9a-f]+ is |\(0x[^()]*\)", "", text).replace("nitialised", "nitialized")


def _stacks(parts: list[tuple[str, str]]) -> Iterator[Stack]:
    """Read the stacks of one error. Each takes its title from the sentence before it."""
    heading = ""
    for tag, text in parts:
        if tag == "stack":
            yield _stack(heading, tuple(map(_frame, text.split("<frame>")[1:])))
        else:
            heading = unescape(text)


def _stack(heading: str, frames: tuple[Frame, ...]) -> Stack:
    for pattern, kind in _STACK_KINDS:
        if match := re.match(pattern, heading):
            detail = heading[match.end() :] if kind is StackKind.ORIGIN else ""
            return Stack(kind.value + detail, frames, kind)
    return Stack(_summary([heading.strip()]), frames)


def _origin_second(stacks: list[Stack]) -> tuple[Stack, ...]:
    """Put the value's origin second. For a system call's buffer, Valgrind also names the block that holds it now."""
    origins = [stack for stack in stacks[1:] if stack.kind is StackKind.ORIGIN]
    return (*stacks[:1], *(origins or stacks[1:]))


def _frame(text: str) -> Frame:
    file = os.path.join(_field(text, "dir"), _field(text, "file"))
    return Frame(module=_field(text, "obj"), function=_field(text, "fn"), file=file, line=_number(text, "line"))


def _field(text: str, tag: str) -> str:
    match = re.search(rf"<{tag}>([^<\0]*)</{tag}>", text)
    return unescape(match[1]) if match else ""


def _number(text: str, tag: str) -> int:
    match = re.search(rf"<{tag}>([0-9]{{1,19}})</{tag}>", text)
    return int(match[1]) if match else 0
