"""Talks to `inside/native/state_watch.c`, which tells whether each case has left its process as it found it."""

import re
from contextlib import suppress
from pathlib import Path

from sanrig.engine.attempt import StateRecord
from sanrig.engine.job import Job, Watch
from sanrig.frameworks.suite import Suite

STATE_LOG = "state"
_RECORD = re.compile(r"(\d{1,9}) (watching|changed|stopped)(?: (.+))?")


def program_variables(suite: Suite) -> dict[str, str]:
    """Return the watch's variables that all cases of a program share, which a fork server can prepare."""
    boundaries = suite.framework.boundaries if suite.framework else None
    return {"SANRIG_WATCH_IGNORE": "\n".join(boundaries.own_symbols)} if boundaries else {}


def variables(job: Job) -> dict[str, str]:
    boundaries = job.framework.boundaries if job.framework else None
    if not boundaries or job.options.watch is Watch.OFF:
        return {}
    stop_before = len(job.tests) if job.options.watch is Watch.STOP else 0
    markers = (boundaries.case_start, "|".join(boundaries.case_ends), "|".join(boundaries.groups))
    lines = (str(stop_before), str(int(job.suite.together)), *markers)
    return program_variables(job.suite) | {"SANRIG_WATCH": "\n".join(lines)}


def read_record(folder: Path) -> StateRecord | None:
    with suppress(FileNotFoundError):
        return parse_record((folder / STATE_LOG).read_bytes().decode(errors="replace"))
    return None


def parse_record(text: str) -> StateRecord | None:
    match = _RECORD.fullmatch(text.partition("\0")[0])
    if not match:
        return None
    change = "" if match[2] == "watching" else _readable(match[3] or "something")
    return StateRecord(int(match[1]), change, has_stopped=match[2] == "stopped")


def _readable(what: str) -> str:
    """Roughly demangle a variable's name, enough to find it."""
    start, mangled, rest = what.partition("_Z")
    parts = []
    while match := re.search(r"\d{1,4}", rest):
        end = match.end() + int(match[0])
        parts.append(rest[match.end() : end])
        rest = rest[end:]
    if not mangled:
        return what
    return start + "::".join(part for part in parts if part and not part.startswith("_GLOBAL__N"))
