"""Turns the tables that processes have left into logs of growth."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sanrig.inside.growth.ledger import LOG, Growth
from sanrig.inside.growth.table import Header, Table, traced_pids
from sanrig.inside.growth.timeline import LONG_RUN, judge_run

_SYSTEM_TOOL = re.compile(r"(/usr)?/(s?bin|lib\w*)/(?!python).*")


def judge_tables(folder: Path, clocks: Mapping[int, int], main: int) -> Iterator[Growth]:
    """Judge each process by its own run. `clocks` has the last processor time of those that may have been killed."""
    for pid in traced_pids(str(folder)):
        with suppress(OSError):
            table = Table(str(folder), pid)
            if pid == main or not _is_brief_tool(table):
                yield from judge_run(table, clocks.get(pid))


def write_log(folder: Path, pid: int, growths: Iterable[Growth]) -> None:
    if text := "".join(f"{growth.to_json()}\n" for growth in growths):
        (folder / f"{LOG}.{pid}").write_text(text, encoding="utf-8")


def remove_tables(folder: Path) -> None:
    """Delete the tables. They are large sparse files, and a copy of the report would fill in their holes."""
    for path in folder.glob("counts-*"):
        path.unlink(missing_ok=True)


def _is_brief_tool(table: Table) -> bool:
    """Return whether this is a short-lived system tool, such as `sort`, which keeps all it reads until it ends."""
    has_run_briefly = table[Header.HAS_ENDED] and all(time < LONG_RUN for time, _ in table.snapshots())
    return bool(has_run_briefly and _SYSTEM_TOOL.fullmatch(table.program))
