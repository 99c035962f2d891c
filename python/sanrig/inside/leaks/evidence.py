"""Logs what the checks find, for `sanrig.checkers.logs.leak_log` to read."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile
from typing import Literal, NamedTuple, TypedDict

from .. import config
from .ownership import Native, Python, own_frames, tests_installed_packages

# This package cannot import sanrig's enums. These mirror `FindingKind`, `EvidenceLevel` and `StackKind`.
LeakKind = Literal["leak", "reference-leak", "reference-over-release"]
EvidenceName = Literal["certain", "seen once", "suspect", "undecided"]
StackName = Literal[
    "ALLOCATED", "TAKEN_AT", "RELEASED_AT", "RETURNED_BY", "TAKEN_BY", "RELEASED_BY", "DEALLOCATOR", "HISTORY"
]


class LoggedStack(NamedTuple):
    kind: StackName
    frames: Sequence[Native]
    title: str = ""  # in place of the kind's usual one


class LoggedAmount(TypedDict):
    type: str
    bytes: int
    blocks: int


class LoggedLeak(NamedTuple):
    """One line of the log, as a JSON object."""

    kind: LeakKind
    test: str | None
    evidence: EvidenceName
    stacks: Sequence[LoggedStack]
    python: Sequence[Python]
    note: str
    summary: str = ""
    leak: LoggedAmount | None = None  # None for a reference count


def report_references(
    kind: LeakKind,
    test: str | None,
    summary: str,
    stacks: Sequence[LoggedStack],
    python: Sequence[Python] = (),
    note: str = "",
) -> None:
    log_leak(LoggedLeak(kind, test, "certain", stacks, python, note, summary))


def report_unchecked(text: str) -> None:
    _log(unchecked=text)


def owe_check(is_owed: bool) -> None:
    """Log whether a leak check is still due. If the last such record says so, the process ended unchecked."""
    _log(owes_check=is_owed)


def record_process(event: Literal["started", "checked"]) -> None:
    """Log a process's start or its leak check, as `native/linked/accounting.c` does for a native program."""
    with open(os.path.join(config.log_folder() or os.devnull, "processes"), "ab") as file:
        file.write(f"{event} {os.getpid()}\0\x1e".encode())


def _package_of(stacks: Sequence[LoggedStack]) -> str:
    """Name the installed package of a leak. Debug information only has the folders of whoever built the wheel."""
    own = own_frames(frame for stack in stacks for frame in stack.frames)
    _, is_installed, name = own[0][0].rpartition("-packages/") if own else ("", "", "")
    return f"It is in the package {re.split('[./]', name)[0]}." if is_installed else ""


def log_leaks(leaks: Iterable[LoggedLeak]) -> None:
    """Log the leaks. Neighbours that differ only in their test share a line, since stacks are long."""
    for _, (first, *others) in groupby(leaks, key=lambda leak: leak._replace(test=None)):
        log_leak(first, [leak.test for leak in others])


def log_leak(leak: LoggedLeak, other_tests: Sequence[str | None] = ()) -> None:
    # sanrig's frames, and those that called them, say nothing.
    python = list(takewhile(lambda frame: not frame[0].startswith(config.HERE), leak.python))
    note = leak.note
    if tests_installed_packages():
        note = f"{_package_of(leak.stacks)} {note}".strip()
    _log(**leak._replace(python=python, note=note)._asdict(), other_tests=other_tests)


def _log(**record: object) -> None:
    config.log("python-leaks", [json.dumps(record)])
