"""Turns what `inside/growth` found into reports."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from pathlib import PurePath

from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Leak, Stack
from sanrig.core.process import Command, capture
from sanrig.findings.reports import UNKNOWN_MODULE, EvidenceLevel, Report
from sanrig.inside.growth.ledger import Growth
from sanrig.inside.growth.table import NATIVE_CODE, Resource

NEARBY_LINES = 3
_INTERPRETER = re.compile(r"(lib)?python[\d.]*t?(\.so.*)?")
_INSTALLED = re.compile(r"-packages/|/lib-dynload/|/_sanrig_")
_LIBRARY_LINE = re.compile(r"-packages/|/lib/python3[^/]*/|^<")
_VARIABLE = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [bBdDuvV] (.+)$", re.MULTILINE)
_COUNTED = {
    Resource.DESCRIPTORS: (FindingKind.DESCRIPTOR_LEAK, "opened at", "more open"),
    Resource.THREADS: (FindingKind.THREAD_LEAK, "started at", "more running"),
}


def parse_growth(text: str) -> Iterator[Report]:
    for line in text.splitlines():
        with suppress(ValueError):  # the process was killed in the middle of a line
            yield report_of(Growth.from_json(line))


def report_of(growth: Growth) -> Report:
    has_place = any(growth.calls)
    evidence = EvidenceLevel.CERTAIN if growth.is_certain and has_place else EvidenceLevel.UNDECIDED
    note = "" if growth.has_stack else "No stack was taken there, so only the direct caller is known."
    if growth.resource in _COUNTED:
        kind, title, state = _COUNTED[growth.resource]
        noun = growth.resource.name.lower().removesuffix("s" if growth.amount == 1 else "")
        summary = f"{round(growth.amount, 2):,.10g} {noun} {state} {growth.period}"
        return Report(kind, summary, _stacks(growth, title), None, evidence, growth.test, note=note)
    if growth.is_thread_record:
        summary = f"{round(growth.blocks, 2):,.10g} more threads {growth.period}, which end and are never joined"
        callers = tuple(dropwhile(lambda frame: "/_sanrig_" not in frame[0], growth.calls.native))
        stacks = _stacks(growth._replace(calls=growth.calls._replace(native=callers)), "started at")
        return Report(FindingKind.THREAD_LEAK, summary, stacks, None, evidence, growth.test)
    is_mapped = growth.resource is Resource.MAPPED
    blocks = max(round(growth.blocks), 0)
    leak = Leak(max(round(growth.amount), 1), blocks, growth.holder.python_type, period=growth.period)
    stacks = _stacks(growth, "mapped at" if is_mapped else StackKind.ALLOCATED.value)
    note = f"{'' if is_mapped else _holder(growth)} {note}".strip()
    return Report(FindingKind.GROWTH, "", stacks, leak, evidence, growth.test, note=note)


def _stacks(growth: Growth, title: str) -> tuple[Stack, ...]:
    """Return a growth's stacks.

    If a Python variable holds what an installed package made, the Python line is at fault, and not the package.
    """
    native = tuple(Frame(module or UNKNOWN_MODULE, offset) for module, offset in growth.calls.native)
    python = _python_frames(growth.calls.python)
    is_pythons = growth.holder.path and not growth.holder.path.startswith(NATIVE_CODE)
    if python and is_pythons and not growth.test and not any(map(_is_local_library, native)):
        return (Stack(title, python, StackKind.PYTHON),)
    allocated = Stack(title, native, StackKind.ALLOCATED)
    return (allocated, Stack.of(StackKind.PYTHON, python)) if python else (allocated,)


def _python_frames(lines: Sequence[tuple[str, int, str]]) -> tuple[Frame, ...]:
    """Turn Python lines into frames.

    A package's lines count as code under test, as its binaries do, unless the user's own line is just above them.
    Otherwise all growth in a framework would lie at the line that starts its main loop.
    """
    is_users_call = any(not _LIBRARY_LINE.search(file) for file, _, _ in lines[:NEARBY_LINES])
    return tuple(
        Frame(file if "-packages/" in file and not is_users_call else "", 0, name, file, line)
        for file, line, name in lines
    )


def _is_local_library(frame: Frame) -> bool:
    return frame.module.endswith(".so") and not _INSTALLED.search(frame.module)


def _holder(growth: Growth) -> str:
    holder, module = growth.holder, PurePath(growth.holder.module).name
    if holder.path:
        return f"It is still held, by {holder.path}."
    if module and not _INTERPRETER.fullmatch(module):
        names = (name for start, size, name in _variables(holder.module) if start <= holder.offset < start + size)
        name = re.sub(r"\(.*\)::", "::", next(names, ""))  # a function's static variable, without the parameters
        if name:
            return f"It is still held, by the variable {name} in {module}."
        if not growth.calls.python:  # there, any variable may lead to it through the collector's lists
            return f"It is still held, by a global variable in {module}."
    if holder.was_sought and not module:
        return "No global variable leads to it: it is lost, or a local variable holds it."
    return ""


@cache
def _variables(module: str) -> list[tuple[int, int, str]]:
    """Return the start, size and name of a module's variables. A stripped file has only those that it exports."""
    command = ("nm", "--demangle", "--print-size", "--defined-only", module)
    listing = capture(Command(command)).stdout or capture(Command((*command, "--dynamic"))).stdout
    return [(int(start, 16), int(size, 16), name) for start, size, name in _VARIABLE.findall(listing)]
