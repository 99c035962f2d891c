"""Tells what Valgrind reports about CPython itself from what it reports about the code that CPython calls."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from sanrig.checkers.logs.log_files import Logs
from sanrig.core.kinds import FindingKind, SetAsideKind
from sanrig.core.model import Frame, SetAside
from sanrig.findings.reports import Report

_PYTHON = re.compile(r"(lib)?python[\d.]*[dt]?(\.so.*)?")
_EVALUATES = "_PyEval_EvalFrameDefault"
_MAKES_INTEGERS = re.compile(r"_?PyLong_|PyNumber_")
_ZERO = SetAside(SetAsideKind.INTERPRETER, "CPython reads the unused digit of an integer 0, and multiplies it by 0.")
_VECTOR_READ = SetAside(
    SetAsideKind.INTERPRETER, "The C library's wmemcmp reads whole vectors, and Valgrind 3.19 does not replace it."
)


def is_python(program: str, reports: Iterable[Report]) -> bool:
    """Whether the process is a Python. A script such as `pytest` is known only by its frames."""
    modules = {frame.module for report in reports for stack in report.stacks for frame in stack.frames}
    return any(_PYTHON.fullmatch(os.path.basename(path)) for path in (program, *modules))


def without_noise(logs: Logs) -> Logs:
    reports = [_cut_at_python_code(report) for report in logs.reports if not report.leak]
    noise = [_noise_in(report) for report in reports]
    kept = [report for report, reason in zip(reports, noise, strict=True) if not reason]
    if len(reports) < len(logs.reports):
        noise.append(SetAside(SetAsideKind.INTERPRETER, "Python does not free everything before it exits."))
    return replace(
        logs,
        reports=tuple(kept),
        set_aside=(*logs.set_aside, *dict.fromkeys(filter(None, noise))),
        unchecked=("Leaks in Python processes: the interpreter never frees everything. '-p asan' checks a package's.",),
    )


def _cut_at_python_code(report: Report) -> Report:
    """Cut the stacks at Python code.

    An extension that calls back into Python is not to blame for what happens there.
    """
    return replace(report, stacks=tuple(stack.with_frames(_native_part(stack.frames)) for stack in report.stacks))


def _native_part(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    end = next((number for number, frame in enumerate(frames) if frame.function == _EVALUATES), len(frames))
    return frames[: end + 1]


def _noise_in(report: Report) -> SetAside | None:
    if _comes_from_zero(report):
        return _ZERO
    return _VECTOR_READ if _compares_strings(report) else None


def _compares_strings(report: Report) -> bool:
    """Whether this is CPython's harmless wmemcmp past a live block. A read of a freed string is an extension's bug."""
    frames = report.stacks[0].frames if report.stacks else ()
    is_pythons = len(frames) > 1 and frames[0].function.startswith("__wmemcmp_") and _is_interpreter(frames[1])
    return is_pythons and report.kind is FindingKind.HEAP_BUFFER_OVERFLOW


def _comes_from_zero(report: Report) -> bool:
    """Whether the value is the unused digit of an integer 0.

    In 3.11 the product indexes the table of small integers, so whoever gets that 0 seems to use the digit.
    """
    if report.kind is not FindingKind.UNINITIALIZED or len(report.stacks) < 2:
        return False
    origin = [frame for frame in report.stacks[1].frames if "vgpreload_" not in frame.module]
    inside = list(takewhile(_is_interpreter, origin))
    if any(_MAKES_INTEGERS.match(frame.function) for frame in inside[:6]):
        return True
    # A stripped Python does not say what it allocated.
    return inside == origin and any(not frame.function for frame in inside)


def _is_interpreter(frame: Frame) -> bool:
    return _PYTHON.fullmatch(os.path.basename(frame.module)) is not None
