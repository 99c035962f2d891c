"""Reads leaks that were not printed by LSan: a project's own leak log, and sanrig's checks inside Python."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sanrig.core.errors import CannotVouch
from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Leak, Stack
from sanrig.findings.reports import UNKNOWN_MODULE, EvidenceLevel, Report
from sanrig.inside.leaks.evidence import LoggedLeak

LEAK_LOG_HEADER = "leak-log 1"
_NEVER_CHECKED = "Leaks in a Python process that was killed, or had not ended, before its check."
_MODULE = re.compile(r"module +0x([0-9a-fA-F]+) +0x([0-9a-fA-F]+) +(.+)")
_BLOCK = re.compile(r"block +(\d{1,20})((?: +0x[0-9a-fA-F]+)*)")


def parse_leak_log(text: str, name: str) -> list[Report]:
    """Parse a project's leak log, as docs/reports.md describes it. Blocks with the same stack become one report."""
    lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines() if line.strip()]
    if lines[:1] != [LEAK_LOG_HEADER]:
        raise CannotVouch(f"{name} does not start with '{LEAK_LOG_HEADER}'.", "Check the code that writes it.")
    module_lines = filter(None, map(_MODULE.fullmatch, lines))
    modules = [(int(line[1], 16), int(line[2], 16), line[3]) for line in module_lines]
    sizes = defaultdict(list)
    for block in filter(None, map(_BLOCK.fullmatch, lines)):
        sizes[tuple(int(word, 16) for word in block[2].split())].append(int(block[1]))
    if not sizes and lines[-1] != "end":
        raise CannotVouch(f"{name} breaks off before its 'end' line.", "Check that the process finishes writing it.")
    return [
        Report(
            FindingKind.LEAK,
            "",
            (Stack.of(StackKind.ALLOCATED, tuple(_frame(a, modules) for a in stack)),),
            Leak(sum(s), len(s)),
        )
        for stack, s in sizes.items()
    ]


def _frame(return_address: int, modules: list[tuple[int, int, str]]) -> Frame:
    call = return_address - 1  # the return address may already belong to the next line
    inside = [(base, path) for base, size, path in modules if base <= call < base + size]
    if not inside:
        return Frame(UNKNOWN_MODULE)
    base, path = max(inside)
    return Frame(path, call - base)


def parse_python_leaks(text: str) -> Iterator[Report]:
    """Parse the log of `inside/leaks/evidence.py`, which has one JSON object a line."""
    for record in _records(text):
        if "kind" in record:
            others = record.pop("other_tests", ())
            report = _report(LoggedLeak(**record))
            yield report
            yield from (replace(report, test=test) for test in others)


def unchecked_in_python(text: str) -> tuple[str, ...]:
    records = list(_records(text))
    owed = [record["owes_check"] for record in records if "owes_check" in record]
    notes = [record["unchecked"] for record in records if "unchecked" in record]
    return (*notes, _NEVER_CHECKED) if owed[-1:] == [True] else tuple(notes)


def _records(text: str) -> Iterator[dict[str, Any]]:
    for line in text.splitlines():
        with suppress(ValueError):  # the process was killed in the middle of a line
            record = json.loads(line)
            if isinstance(record, dict):
                yield record


def _stack(name: str, addresses: Sequence[tuple[str, int]], title: str) -> Stack:
    kind = StackKind[name]
    frames = tuple(Frame(module or UNKNOWN_MODULE, offset) for module, offset in addresses)
    return Stack(title or kind.value, frames, kind)


def _report(record: LoggedLeak) -> Report:
    stacks = [_stack(*fields) for fields in record.stacks]
    python = tuple(Frame(function=name, file=file, line=number) for file, number, name in record.python)
    if python:
        stacks.insert(sum(stack.kind is not StackKind.HISTORY for stack in stacks), Stack.of(StackKind.PYTHON, python))
    amount = record.leak
    return Report(
        kind=FindingKind(record.kind),
        summary=record.summary,
        stacks=tuple(stacks),
        leak=Leak(amount["bytes"], amount["blocks"], amount["type"]) if amount else None,
        evidence=EvidenceLevel(record.evidence),
        test=record.test,
        note=record.note,
    )
