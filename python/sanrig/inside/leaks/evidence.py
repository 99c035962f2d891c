"""Logs what the checks find, for `sanrig.checkers.logs.leak_log` to read."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from .. import config
from .ownership import Native, Python, own_frames, tests_installed_packages

# This package cannot import sanrig's enums. These are values of `FindingKind`, and names of `StackKind`.
LeakKind = Literal["leak", "growth", "reference-leak", "reference-over-release"]
StackName = Literal[
    "ALLOCATED", "TAKEN_AT", "RELEASED_AT", "RETURNED_BY", "TAKEN_BY", "RELEASED_BY", "DEALLOCATOR", "HISTORY"
]


class LoggedStack(NamedTuple):
    kind: StackName
    frames: Sequence[Native]
    title: str = ""  # in place of the kind's usual one


def report_references(
    kind: LeakKind,
    test: str | None,
    summary: str,
    stacks: Sequence[LoggedStack],
    python: Sequence[Python] = (),
    note: str = "",
) -> None:
    log_record(kind=kind, test=test, evidence="certain", summary=summary, stacks=stacks, python=python, note=note)


def report_unchecked(text: str) -> None:
    log_record(unchecked=text)


def owe_check(is_owed: bool) -> None:
    """If the last such record says that one is owed, the process ended unchecked."""
    log_record(owes_check=is_owed)


def _package_of(stacks: Sequence[LoggedStack]) -> str:
    """Debug information names the folders of whoever built the wheel."""
    own = own_frames(frame for stack in stacks for frame in stack.frames)
    _, is_installed, name = own[0][0].rpartition("-packages/") if own else ("", "", "")
    return f"It is in the package {re.split('[./]', name)[0]}." if is_installed else ""


def log_record(**record: Any) -> None:
    if "python" in record:  # sanrig's frames, and those that called them, say nothing
        record["python"] = list(takewhile(lambda frame: not frame[0].startswith(config.HERE), record["python"]))
    if "stacks" in record and tests_installed_packages():
        record["note"] = f"{_package_of(record['stacks'])} {record['note']}".strip()
    config.log("python-leaks", [json.dumps(record)])
