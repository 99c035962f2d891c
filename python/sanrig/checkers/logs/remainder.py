"""Accounts for what a sanitizer's log holds besides reports."""

import re
from collections.abc import Iterator
from pathlib import Path

from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Problem, SetAside

_ALARM = re.compile(r"(?m)^.*(ERROR: |FATAL: |SUMMARY: |DEADLYSIGNAL|Tracer caught signal|nested bug).*$")
_SUPPRESSION_TABLE = re.compile(r"(?m)^Suppressions used:\n.*\n((?: *\d+ +\d+ .*\n)+)")
_WARNING = re.compile(r"(?m)^==\d+== ?(WARNING: .*|Running thread \d+ was not suspended.*)")


def discounted(text: str) -> Iterator[SetAside]:
    """Set aside the leaks that LSan suppressed by itself, and the runtime's warnings."""
    for table in _SUPPRESSION_TABLE.findall(text):
        for row in table.splitlines():
            yield SetAside(SetAsideKind.SUPPRESSED, f"Leaks that match leak:{row.split(None, 2)[-1]} were suppressed.")
    for warning in dict.fromkeys(re.sub(r"0x[0-9a-f]+|\b\d+\b", "N", line) for line in _WARNING.findall(text)):
        yield SetAside(SetAsideKind.RUNTIME_WARNING, f"The sanitizer printed this, which is no report: {warning[:300]}")


def unexplained(text: str, path: Path) -> list[Problem]:
    """Return a problem for an error in a log in which no report and no known fault was found."""
    alarm = _ALARM.search(text)
    if not alarm:
        return []
    message = f"A sanitizer's log holds an error that sanrig cannot read: {alarm[0].strip()[:300]}"
    return [Problem(message, f"Read {path.resolve()}")]
