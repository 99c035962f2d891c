"""sanrig for noxfiles and other scripts. docs/api.md describes it.

Each call runs the command in a process of its own, because a run handles signals and may turn off address
randomization, neither of which the caller's process should inherit.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, Unpack

from sanrig.core.errors import CannotVouch, ExitCode, SanrigError, UsageError, suggest
from sanrig.core.model import Finding, Status, TestResult
from sanrig.report import baseline
from sanrig.report.reading import read_report
from sanrig.report.text import verdict
from sanrig.settings import Request
from sanrig.settings.build_systems import KindName

__all__ = [
    "BuildOptions",
    "CannotVouch",
    "ExitCode",
    "Finding",
    "Options",
    "Result",
    "SanrigError",
    "Status",
    "TestResult",
    "UsageError",
    "build",
    "test",
    "test_session",
]

StrPath = str | os.PathLike[str]
_FLAGS = {"profiles": "--profile", "defines": "-D", "pattern": "-k"}  # the rest are named after their keys


class BuildOptions(TypedDict, total=False):
    """The options of `sanrig build`. What is left out comes from the project's settings."""

    profiles: Sequence[str]
    defines: Mapping[str, str]
    kind: KindName
    build_command: str
    test_command: str
    preset: str
    toolchain: StrPath
    arch: Literal["x86"]
    python: StrPath
    cuda: bool
    coverage: bool
    pools: bool
    jobs: int
    build_dir: StrPath
    archive: StrPath


class Options(BuildOptions, total=False):
    """The options of `sanrig test`."""

    pattern: str
    exclude: str
    label: str
    exclude_label: str
    pytest_args: Sequence[str]
    leaks: Literal["off", "check", "growth"]
    isolate: Literal["shard", "test"]
    suppressions: Sequence[StrPath]
    timeout: float
    retries: int
    repeat: int
    fail_fast: bool
    fail_allocations: bool
    allocation: str
    allocation_budget: float
    delay_threads: bool
    delay: str
    delay_budget: float
    parallel_threads: int
    partition: str
    variant: str
    baseline: StrPath
    no_baseline: bool
    timings: StrPath
    report_dir: StrPath


@dataclass(frozen=True)
class Result:
    exit_code: ExitCode
    verdict: str
    tests: tuple[TestResult, ...]
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]
    report_dir: Path

    def __bool__(self) -> bool:
        """Return whether the run was clean, so that `assert test()` cannot pass by mistake."""
        return self.exit_code is ExitCode.CLEAN


class Session(Protocol):
    """The part of `nox.Session` that is used here, so that sanrig need not depend on nox."""

    @property
    def posargs(self) -> list[str]: ...

    @property
    def python(self) -> object: ...

    def run(self, *args: str, external: bool) -> object: ...


def test_session(session: Session, directory: StrPath = ".", **options: Unpack[Options]) -> None:
    """Test in a nox session, which fails unless the run is clean. Its positional arguments are further options."""
    python = {"python": session.python} if isinstance(session.python, str) else {}
    session.run(*_command("test", directory, python | dict(options), session.posargs), external=True)


def test(directory: StrPath = ".", **options: Unpack[Options]) -> Result:
    """Build what is stale, test and report. Findings, failures and a failed build are results, not exceptions."""
    command = _command("test", directory, options)
    report_dir = options.get("report_dir")
    folder = Request.create(directory, report_dir=report_dir and Path(report_dir)).report_dir
    code = _run(command)
    stored = read_report(folder)
    summary = baseline.apply(stored, stored.baseline)
    if summary.exit_code != code:
        raise CannotVouch(f"sanrig exited with {code}, and {folder} is not that run's report.", "Read its output.")
    unchecked = (*summary.unchecked, *(problem.message for problem in summary.problems))
    return Result(summary.exit_code, verdict(summary), summary.tests, summary.findings, unchecked, folder)


def build(directory: StrPath = ".", **options: Unpack[BuildOptions]) -> None:
    """Build what is stale. Raises `CannotVouch` if that fails, or if the code is not instrumented."""
    if _run(_command("build", directory, options)):
        raise CannotVouch(f"The build of {directory} failed.", "Read its output.")


def _run(command: list[str]) -> int:
    code = subprocess.run(command).returncode
    if code == ExitCode.USAGE:
        raise UsageError("sanrig refused the options or the settings.", "It has printed why.")
    if code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    return code


def _command(name: str, directory: StrPath, options: Mapping[str, Any], extra: Sequence[str] = ()) -> list[str]:
    known = (Options if name == "test" else BuildOptions).__optional_keys__
    if wrong := sorted(options.keys() - known):
        raise UsageError(f"sanrig.api.{name} has no option '{wrong[0]}'.", suggest(wrong[0], known))
    flags = [word for key, value in options.items() if key != "pytest_args" for word in _flag(key, value)]
    if for_pytest := _values(options.get("pytest_args")):
        extra = [*extra, *([] if "--" in extra else ["--"]), *for_pytest]
    return [sys.executable, "-P", "-m", "sanrig", name, os.path.abspath(directory), *flags, *extra]


def _flag(key: str, value: object) -> Iterator[str]:
    flag = _FLAGS.get(key, f"--{key.replace('_', '-')}")
    if value is True:
        yield flag
    elif value is not False:
        yield from (word for text in _values(value) for word in (flag, text))


def _values(value: object) -> list[str]:
    """Turn an option's value into arguments.

    To a type checker a string is a sequence of strings, so `profiles="asan"` has to work too.
    """
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [text for item in value for text in _values(item)]
    if value is None:
        return []
    return [os.fspath(value) if isinstance(value, os.PathLike) else str(value)]
