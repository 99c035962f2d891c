"""Reads what `inside/native/linked/crash_log.c` logs of a dying process: its native stack, or its Python stack."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from sanrig.core.kinds import StackKind
from sanrig.core.model import Frame, Stack
from sanrig.findings.reports import Report

CRASH_LOG = "crash"
PYTHON_STACK_LOG = "python-stack"
PYTHON_FATAL_LOG = "python-fatal"  # the message with which CPython gave up
MOST_FRAMES = 12
_NATIVE_FRAME = re.compile(r"(?m)^([0-9a-f]{1,16}) (.+)$")
_PYTHON_FRAME = re.compile(r'(?m)^  File "(.*)", line (\d{1,9}) in (.*)$')
_RUNNER_FRAME = re.compile(
    r'(?m)^  File "(.*[/\\](sanrig_inside|pluggy|_pytest)[/\\].*|<frozen runpy>)", line \d+ in .*\n'
)
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}))")


def with_python_stack(reports: Sequence[Report], log: Path) -> tuple[Report, ...]:
    """Add the Python stack and CPython's fatal message to the last report, which is the one that ended the process."""
    if not reports or reports[-1].leak:
        return tuple(reports)
    last = reports[-1]
    if frames := parse_python_stack(_companion(log, PYTHON_STACK_LOG)):
        last = replace(last, stacks=(*last.stacks, Stack.of(StackKind.PYTHON, frames)))
    if message := _companion(log, PYTHON_FATAL_LOG).strip():
        last = replace(last, summary=message)
    return (*reports[:-1], last)


def _companion(log: Path, name: str) -> str:
    """Read another log of the same process."""
    path = log.with_name(name + log.suffix)
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def parse_python_stack(text: str) -> tuple[Frame, ...]:
    """Parse a stack as faulthandler prints it."""
    rows = _PYTHON_FRAME.findall(without_runner_frames(text))
    return tuple(Frame(function=_unescaped(name), file=_unescaped(file), line=int(line)) for file, line, name in rows)


def without_runner_frames(output: str) -> str:
    """Remove pytest's frames from the stack that CPython prints as it dies.

    They would push its message out of sight.
    """
    return _RUNNER_FRAME.sub("", output)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1] or match[2] or match[3], 16)), text)


def crash_stack(logs: Path, symbolized: Callable[[Sequence[Frame]], list[Frame]]) -> str:
    """Return the stack of a test that crashed without a report, as lines for its output. Empty if none was logged."""
    found = list(logs.glob(f"{CRASH_LOG}.*"))
    if not found:
        return ""
    last = max(found, key=lambda path: path.stat().st_mtime_ns)  # a death test's child may have died before
    lines = stack_lines(symbolized(parse_native_stack(last.read_text(encoding="utf-8", errors="surrogateescape"))))
    return "\n".join(["\nIt crashed at:", *lines]) if lines else ""


def parse_native_stack(text: str) -> tuple[Frame, ...]:
    return tuple(Frame(module, int(offset, 16)) for offset, module in _NATIVE_FRAME.findall(text))


def stack_lines(frames: list[Frame]) -> list[str]:
    own = [number for number, frame in enumerate(frames) if frame.in_project]
    if own:  # with the call that the innermost of them made
        frames = frames[max(own[0] - 1, 0) : own[0]] + [frames[number] for number in own]
    lines = [f"  {_frame_text(frame)}" for frame in frames]
    if len(lines) > MOST_FRAMES:
        lines[MOST_FRAMES // 2 : -MOST_FRAMES // 2] = ["  ..."]
    return lines


def _frame_text(frame: Frame) -> str:
    if frame.in_project or not frame.module:
        return f"{frame.function}  {frame.file}:{frame.line}"
    return f"{frame.function}  ({PurePath(frame.module).name}+{frame.offset:#x})".strip()
