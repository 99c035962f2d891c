"""Logs what the checks find, for `sanrig.checkers.logs.leak_log` to read."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from .. import config
from .ownership import Native, Python, own_frames, tests_installed_packages

if TYPE_CHECKING:
    from .heap import Block, Site

Stack = tuple[str, Sequence[Native]]  # with its title


def report_blocks(kind: str, test: str | None, site: Site, blocks: list[Block], evidence: str = "certain") -> None:
    everything = [*blocks, *(held for block in blocks for held in block.held)]
    stacks = [("allocated at", site.native), *site.history]
    if site.taken_at:
        stacks.insert(0, ("taken at", site.taken_at))
    amount = {"type": site.type, "bytes": sum(block.size for block in everything), "blocks": len(everything)}
    _log(kind=kind, test=test, evidence=evidence, stacks=stacks, python=site.python, note=site.note, leak=amount)


def report_references(
    kind: str, test: str | None, summary: str, stacks: Sequence[Stack], python: Sequence[Python] = (), note: str = ""
) -> None:
    _log(kind=kind, test=test, evidence="certain", summary=summary, stacks=stacks, python=python, note=note)


def report_unchecked(text: str) -> None:
    _log(unchecked=text)


def owe_check(is_owed: bool) -> None:
    """If the last such record says that one is owed, the process ended unchecked."""
    _log(owes_check=is_owed)


def _package_of(stacks: Sequence[Stack]) -> str:
    """Debug information names the folders of whoever built the wheel."""
    own = own_frames(frame for _, frames in stacks for frame in frames)
    _, is_installed, name = own[0][0].rpartition("-packages/") if own else ("", "", "")
    return f"It is in the package {re.split('[./]', name)[0]}." if is_installed else ""


def _log(**record: Any) -> None:
    if "python" in record:  # sanrig's frames, and those that called them, say nothing
        record["python"] = list(takewhile(lambda frame: not frame[0].startswith(config.HERE), record["python"]))
    if "stacks" in record and tests_installed_packages():
        record["note"] = f"{_package_of(record['stacks'])} {record['note']}".strip()
    config.log("python-leaks", [json.dumps(record)])
