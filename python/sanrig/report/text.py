"""Findings and verdicts in words, for the terminal and for the files that quote them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePath
from typing import NamedTuple

from sanrig.core.errors import ExitCode
from sanrig.core.model import Finding, Frame, KnownFinding, Location, Stack, Status
from sanrig.report.summary import Summary

MOST_FRAMES = 6  # of a stack with none in the project
MOST_OWN_FRAMES = 16
MOST_STACKS = 6
MOST_TESTS = 5
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_VERDICTS = {
    ExitCode.CLEAN: "Clean",
    ExitCode.TEST_FAILED: "Tests failed",
    ExitCode.FINDING: "Bugs found",
    ExitCode.CANNOT_VOUCH: "Cannot vouch",
    ExitCode.INTERRUPTED: "Interrupted",
}


class Line(NamedTuple):
    text: str
    style: str = ""  # as rich names them


def printable(text: str) -> str:
    """Remove control characters, so that a test's output cannot control the terminal."""
    return _CONTROL.sub("\ufffd", re.sub(r"\x1b\[[0-9;]*m|\r(?=\n|$)", "", text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def headline(finding: Finding) -> str:
    place = finding.location
    if not place:
        return f"{finding.kind} outside the project's code"
    function = f" in {place.function}" if place.function else ""
    return f"{finding.kind} at {place_text(place)}{function}"


def place_text(place: Location | Frame) -> str:
    """Format `file:line`, or only the file for a binary without debug information."""
    return f"{place.file}:{place.line}" if place.line else place.file


def known_text(entry: KnownFinding) -> str:
    place = " ".join(f"in {name}" for name in (entry.function, entry.file) if name)
    return " ".join(filter(None, [entry.kind, place, f"[{entry.id}]"]))


def tests_text(finding: Finding, most: int = MOST_TESTS) -> str:
    more = len(finding.tests) - most
    return ", ".join(finding.tests[:most]) + (f" and {more:,} more" if more > 0 else "")


def program_text(finding: Finding) -> str:
    """Format the command that hit a finding, since a script may start many. Empty for a case, whose id says more."""
    if not finding.invocation or any("::" in test for test in finding.tests):
        return ""
    words = [PurePath(finding.invocation.program).name, *finding.invocation.arguments]
    command = shlex.join(words)
    return "" if command in finding.tests or any(word.startswith("--gtest_") for word in words) else command[:400]


def why_new(finding: Finding) -> str:
    """Say why a finding that has an entry in the baseline is new. Empty for any other."""
    reasons = [f"not the calls {', '.join(finding.new_calls)}"] if finding.new_calls else []
    if finding.new_sites:
        reasons.append(f"not its blocks from {count(len(finding.new_sites), 'other line')}")
    for excess in finding.excesses[:MOST_TESTS]:
        test = excess.test or "the code outside the tests"
        blocks = count(excess.blocks, "block")
        if excess.recorded:
            reasons.append(f"{test} now loses {blocks}, and lost {excess.recorded:,}")
        else:
            reasons.append(f"{test} did not leak there")
    return f"the baseline has this finding, but {'; and '.join(reasons)}." if reasons else ""


def verdict(summary: Summary) -> str:
    return f"{outcome(summary)}. {tally(summary)}"


def outcome(summary: Summary) -> str:
    if summary.exit_code is ExitCode.CLEAN and summary.findings:
        return "Nothing new"
    if summary.exit_code is ExitCode.CLEAN and summary.shares and not any(s.has_checker for s in summary.shares):
        return "Passed, with no sanitizer"
    return _VERDICTS[summary.exit_code]


def tally(summary: Summary) -> str:
    counts = summary.counts
    new = len(summary.new_findings)
    known = sum(f.known for f in summary.findings)
    names = {Status.FINDING: "with findings", Status.TIMEOUT: "timed out", Status.NOT_RUN: "not run"}
    parts = [f"{counts[status]:,} {names.get(status, status)}" for status in Status if counts[status]]
    tests = f"{count(len(summary.tests), 'test')}: {', '.join(parts)}" if parts else "No test ran"
    if known or summary.fixed:
        return f"{count(new, 'new finding')}, {known:,} known, {len(summary.fixed):,} fixed. {tests}."
    return f"{count(new, 'finding')}. {tests}." if new else f"{tests}."


def finding_text(finding: Finding) -> str:
    return "\n".join(line.text for line in finding_lines(finding))


def finding_lines(finding: Finding) -> Iterator[Line]:
    yield Line(f"{headline(finding)}  [{finding.id}]", "bold red")
    yield Line(f"  {finding.summary}")
    if finding.excerpt and finding.location:
        yield Line("")
        for number, text in enumerate(finding.excerpt.lines, finding.excerpt.first_line):
            is_here = number == finding.location.line
            marker, style = (">", "bold") if is_here else (" ", "dim")
            yield Line(f"  {marker} {number:>4} | {text.expandtabs(4)}".rstrip(), style)
        yield Line("")
    is_placed = any(frame.in_project for stack in finding.stacks for frame in stack.frames)
    for stack in (*finding.stacks[:-1][: MOST_STACKS - 1], *finding.stacks[-1:]):
        yield from _stack_lines(stack, MOST_FRAMES // 2 if is_placed else MOST_FRAMES)
    if reason := why_new(finding):
        yield Line(f"  New: {reason}", "yellow")
    if finding.note:
        yield Line(f"  Note: {finding.note}", "yellow")
    if finding.tests:
        yield Line(f"  Tests: {tests_text(finding)}")
    if program := program_text(finding):
        yield Line(f"  Program: {program}")
    if finding.reproduce:
        yield Line(f"  Reproduce: {finding.reproduce}", "cyan")


def _stack_lines(stack: Stack, most_foreign: int) -> Iterator[Line]:
    yield Line(f"  {stack.title or 'stack'}:", "dim")
    yield from (line._replace(text=f"    {line.text}") for line in frame_lines(stack.frames, most_foreign))


def frame_lines(frames: Sequence[Frame], most_foreign: int = MOST_FRAMES) -> list[Line]:
    """Format a stack. A long one loses its middle, never the bug or the test. report.json has every frame."""
    lines = []
    for frame, repeats in groupby(trimmed(frames, most_foreign)):
        times = len(list(repeats))
        text = frame_text(frame) + (f"  ({times:,} times)" if times > 1 else "")
        lines.append(Line(text, "" if frame.in_project else "dim"))
    if len(lines) <= MOST_OWN_FRAMES + 1:
        return lines
    half = MOST_OWN_FRAMES // 2
    return [*lines[:half], Line(f"... {len(lines) - 2 * half:,} more", "dim"), *lines[-half:]]


def trimmed(frames: Sequence[Frame], most_foreign: int = MOST_FRAMES) -> list[Frame]:
    """Keep the project's frames, and the call that the innermost of them made."""
    own = [number for number, frame in enumerate(frames) if frame.in_project]
    if not own:
        theirs = [frame for frame in frames if "_sanrig_" not in frame.module and "sanrig_inside" not in frame.file]
        return theirs[:most_foreign]
    called = [own[0] - 1] if own[0] else []
    return [frames[number] for number in called + own]


def frame_text(frame: Frame) -> str:
    function = re.sub(r"^_*interceptor_(trampoline_)?", "", frame.function)
    if frame.in_project:
        return f"{function}  {place_text(frame)}".strip() + f"+{frame.offset:#x}" * (not function and not frame.line)
    if frame.file and frame.line and "sanitizer" not in frame.file:
        return f"{function}  {PurePath(frame.file).name}:{frame.line}".strip()
    module = PurePath(frame.module).name
    if function:
        return f"{function}  ({module})"
    return module + f"+{frame.offset:#x}" * bool(frame.offset)
