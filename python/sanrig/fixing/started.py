"""Learns how a runner has started a program, so that a debugger can start it in the same way."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sanrig.checkers.logs.processes import read_processes
from sanrig.checkers.options import VARIABLES
from sanrig.core.model import Invocation
from sanrig.runners.programs import ENVIRONMENTS

_ONLY_FOR_THE_RUN = ("SANRIG_", "LD_DEBUG", "MAKEFILES", *VARIABLES.values())


@contextmanager
def recording(folder: Path) -> Iterator[None]:
    """Make each program under a runner write its variables into a private folder."""
    os.environ[ENVIRONMENTS] = str(folder)
    try:
        yield
    finally:
        del os.environ[ENVIRONMENTS]


def as_started(
    logs: Path, recorded: Path, wanted: Invocation | None, env: Mapping[str, str]
) -> tuple[Invocation, dict[str, str]] | None:
    """Return the command and environment of the wanted process, or else of the first test's first.

    The variables are its runner's, with the sanitizer options of `env`.
    """
    records = (path for path in logs.glob("*/*.*/processes") if (path.parent / "output.txt").exists())
    # A test that its runner names comes before a program that only makes its input.
    for path in sorted(records, key=lambda path: (".t" not in path.parent.name, path.stat().st_mtime_ns)):
        for pid, process in read_processes(path.parent).items():
            if process.invocation and wanted in (None, process.invocation) and (recorded / str(pid)).exists():
                pairs = (entry.partition("=") for entry in os.fsdecode((recorded / str(pid)).read_bytes()).split("\0"))
                theirs = {name: value for name, _, value in pairs if name and not name.startswith(_ONLY_FOR_THE_RUN)}
                return process.invocation, theirs | {name: env[name] for name in VARIABLES.values() if name in env}
    return None
