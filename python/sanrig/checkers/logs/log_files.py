"""The logs that a test process and its children leave: their names, and what they can hold."""

import os
from pathlib import Path

from sanrig.checkers.logs.runtime_errors import RuntimeFault
from sanrig.checkers.logs.sanitizer_reports import parse
from sanrig.core.frozen import frozen
from sanrig.core.model import Problem, SetAside
from sanrig.findings.reports import Report
from sanrig.findings.symbols.windows import with_relative_addresses

# Each process adds a dot and its pid to these names.
SANITIZER_LOG = "sanitizer"
GROWTH_LOG = "growth"
LEAK_LOG = "leak-log"
PYTHON_LEAKS = "python-leaks"
PYTHON_CHECK = "python-check"  # what the runtime says during a leak check; it stays only if the process dies
MEMCHECK_LOG = "memcheck"
VALGRIND_SKIPPED = "skipped-valgrind"  # an empty file, with no pid
LOG_LIMIT = 16 << 20
TAIL_LIMIT = 1 << 20


@frozen
class Logs:
    reports: tuple[Report, ...] = ()
    faults: frozenset[RuntimeFault] = frozenset()
    pids: frozenset[str] = frozenset()  # the processes that reported
    unchecked: tuple[str, ...] = ()
    set_aside: tuple[SetAside, ...] = ()
    problems: tuple[Problem, ...] = ()  # faults in a tool's own words
    parts: tuple["LogFile", ...] = ()  # all the above, for each file apart
    transcript: Path | None = None  # the process's output, if that was searched for reports too


@frozen
class LogFile:
    path: Path
    size: int  # before it was read
    logs: Logs


def parse_reports(text: str) -> list[Report]:
    return with_relative_addresses(parse(text)) if ":\\" in text else parse(text)


def read_capped(path: Path) -> str:
    """Read the start and the end of a large log. A fatal report comes last."""
    with path.open("rb") as file:
        data = file.read(LOG_LIMIT)
        size = os.fstat(file.fileno()).st_size
        if size > LOG_LIMIT:
            file.seek(max(LOG_LIMIT, size - TAIL_LIMIT))
            data += file.read(TAIL_LIMIT)
    return data.decode("utf-8", "surrogateescape")
