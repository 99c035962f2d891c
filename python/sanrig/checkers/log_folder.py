"""Reads the folder of logs that one test process and its children leave, each log with its checker's parser."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from sanrig.checkers.logs.crash_log import with_python_stack
from sanrig.checkers.logs.hang_log import read_deadlock
from sanrig.checkers.logs.leak_log import parse_leak_log, parse_python_leaks, unchecked_in_python
from sanrig.checkers.logs.log_files import (
    GROWTH_LOG,
    LEAK_LOG,
    LOG_LIMIT,
    PYTHON_CHECK,
    PYTHON_LEAKS,
    TAIL_LIMIT,
    LogFile,
    Logs,
    parse_reports,
    read_capped,
)
from sanrig.checkers.logs.processes import Process
from sanrig.checkers.logs.runtime_errors import faults_in
from sanrig.checkers.logs.sanitizer_reports import reconcile
from sanrig.checkers.registry import CHECKERS
from sanrig.checkers.sanitizers import runtimes
from sanrig.core.hangs.stacks import DEADLOCK_LOG
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside
from sanrig.findings.reports import Report
from sanrig.findings.symbols.windows import host_path
from sanrig.inside.launcher import versions

__all__ = ["Logs", "log_files", "read_logs"]


def _read_leak_log(text: str, path: Path) -> Logs:
    text = re.sub(r"(?m)^(module +\S+ +\S+ +)(.+)", lambda line: line[1] + host_path(line[2]), text)
    return Logs(tuple(parse_leak_log(text, str(path))))


def _read_growth(text: str, _path: Path) -> Logs:
    from sanrig.checkers.logs.growth_log import parse_growth

    return Logs(tuple(parse_growth(text)))


def _read_interrupted_check(text: str, path: Path) -> Logs:
    """Read the log of an unfinished leak check, and set its leaks aside.

    They are mostly the interpreter's, and the process died before it could sort them out.
    """
    logs = runtimes.read_log(text, path) if text else Logs()
    errors = tuple(report for report in logs.reports if not report.leak)
    if len(errors) == len(logs.reports):
        return logs
    entry = SetAside(
        SetAsideKind.INTERPRETER, "A Python process ended during a leak check, before it had sorted out its blocks."
    )
    return replace(logs, reports=errors, set_aside=(*logs.set_aside, entry))


# By the start of a log's name.
_READERS: dict[str, Callable[[str, Path], Logs]] = {
    **{checker.log: checker.read_log for checker in CHECKERS.values()},
    DEADLOCK_LOG: read_deadlock,
    LEAK_LOG: _read_leak_log,
    GROWTH_LOG: _read_growth,
    PYTHON_CHECK: _read_interrupted_check,
    PYTHON_LEAKS: lambda text, _path: Logs(tuple(parse_python_leaks(text)), unchecked=unchecked_in_python(text)),
}


def log_files(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if name.startswith(tuple(_READERS))]
    except FileNotFoundError:
        return []


def read_logs(files: Iterable[Path], output: str = "", processes: Mapping[int, Process] | None = None) -> Logs:
    """Read these logs and `output`, which the process printed: a runtime writes there if a script reset its options."""
    parts = [Logs(tuple(parse_reports(output)), faults_in(output))] if output else []
    read = [LogFile(path, path.stat().st_size, _with_origin(_read_log(path), path, processes or {})) for path in files]
    parts += [file.logs for file in read]
    return Logs(
        reports=tuple(reconcile([report for part in parts for report in part.reports])),
        faults=frozenset(fault for part in parts for fault in part.faults),
        pids=frozenset(pid for part in parts for pid in part.pids),
        unchecked=tuple(text for part in parts for text in part.unchecked),
        set_aside=tuple(entry for part in parts for entry in part.set_aside),
        problems=tuple(problem for part in parts for problem in part.problems),
        parts=tuple(read),
    )


def _read_log(path: Path) -> Logs:
    read = next(read for start, read in _READERS.items() if path.name.startswith(start))
    return read(read_capped(path), path)


def _with_origin(logs: Logs, path: Path, processes: Mapping[int, Process]) -> Logs:
    pid = path.suffix[1:]
    if path.stat().st_size > LOG_LIMIT + TAIL_LIMIT:
        text = f"Reports in the middle of a sanitizer log of more than {LOG_LIMIT >> 20} MiB."
        logs = replace(logs, unchecked=(*logs.unchecked, text))
    if not logs.reports:
        return logs
    process = processes.get(int(pid), Process()) if pid.isdecimal() else Process()
    reports = tuple(_located(replace(report, invocation=process.invocation, log=path), path) for report in logs.reports)
    return replace(logs, reports=with_python_stack(reports, path), pids=frozenset({pid}))


def _located(report: Report, log: Path) -> Report:
    """Resolve the module paths of a report's frames.

    A Makefile may set LD_LIBRARY_PATH=., and may link a program again under the same name after running it.
    """
    started = report.invocation
    if not started:
        return report

    written = log.stat().st_mtime_ns

    @cache
    def located(module: str) -> str:
        path = os.path.normpath(os.path.join(started.folder, module))
        if not module or (os.path.isfile(path) and not _is_newer(path, written)):
            return module if os.path.isabs(module) or not module else path
        return versions.version_at(path, written) or (path if os.path.isfile(path) else module)

    stacks = tuple(
        replace(stack, frames=tuple(replace(frame, module=located(frame.module)) for frame in stack.frames))
        for stack in report.stacks
    )
    note = report.note
    if _is_newer(located(started.program), written):
        note = note or f"{os.path.basename(started.program)} was linked again after this report, so lines may be wrong."
    return replace(report, stacks=stacks, note=note)


def _is_newer(path: str, nanoseconds: int) -> bool:
    return os.path.isfile(path) and os.stat(path).st_mtime_ns > nanoseconds
