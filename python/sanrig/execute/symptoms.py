"""Works out which remedies a process's symptoms suggest, and starts a process with them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from sanrig.build.result import Build
from sanrig.build.sources.code_files import is_code, own_files
from sanrig.checkers.log_folder import log_files
from sanrig.checkers.logs.log_files import read_capped
from sanrig.core.model import Status
from sanrig.core.process import Command
from sanrig.engine.attempt import Attempt
from sanrig.remedies.table import REMEDIES, STACK_FACTOR, Remedy, Symptoms


def with_remedies(attempt: Attempt, build: Build) -> Attempt:
    """Add the remedies that may help."""
    if not (build.profile.checkers and build.toolchain.platform.runs_own_code) or attempt.lacked_runtime:
        return attempt
    if attempt.job.options.adjust or attempt.job.options.on_terminal:  # trials and `exec` try none
        return attempt
    has_errors = attempt.evidence.faults or any(not finding.leak for finding in attempt.findings)
    has_failed = not has_errors and _has_failed(attempt)
    if not (has_failed or attempt.findings or attempt.evidence.faults):
        return attempt
    in_logs, in_sources = partial(_logs_have, attempt.folder), partial(sources_have, build.project.directory)
    seen = Symptoms(attempt.findings, attempt.evidence.faults, has_failed, in_logs, in_sources)
    sanitizers = build.profile.sanitizers
    possible = (remedy for remedy in REMEDIES if not remedy.sanitizer or remedy.sanitizer in sanitizers)
    return replace(attempt, remedies=tuple(remedy for remedy in possible if remedy.applies(seen)))


def _has_failed(attempt: Attempt) -> bool:
    """Among many tests in one process only a crash counts: a remedy would have to run them all again."""
    if attempt.is_tolerated or attempt.job.options.repeats_tests or not attempt.tests:
        return False
    if len(attempt.tests) > 1:
        return attempt.interrupted is not None and not attempt.exit.stop
    is_runner = attempt.suite.runner and attempt.tests[0].is_goal
    return not is_runner and not attempt.was_stopped and attempt.alone().status in (Status.FAILED, Status.CRASHED)


def _logs_have(folder: Path, pattern: str) -> bool:
    return any(re.search(pattern, read_capped(path)) for path in log_files(folder))


@cache
def sources_have(directory: Path, pattern: str) -> bool:
    paths = (directory / name for name in own_files(directory) if is_code(name))
    return any(re.search(pattern.encode(), path.read_bytes()) for path in paths)


def with_limits(command: Command, remedies: Sequence[Remedy]) -> Command:
    """Raise the stack limit if a remedy asks for that. The sanitizer reads it as the program starts."""
    if not any(remedy.enlarges_stacks for remedy in remedies):
        return command
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if soft == resource.RLIM_INFINITY:
        return command
    size = soft * STACK_FACTOR if hard == resource.RLIM_INFINITY else min(soft * STACK_FACTOR, hard)
    return replace(command, argv=("/bin/sh", "-c", f'ulimit -S -s {size >> 10}; exec "$@"', "sanrig", *command.argv))
