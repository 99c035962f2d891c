"""Watches the project's programs that a build runs: tests, and generators of source code."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sanrig.build import freshness
from sanrig.build.steps import Steps
from sanrig.build.tree import Tree
from sanrig.checkers.log_folder import log_files, read_logs
from sanrig.checkers.options import as_builds_own
from sanrig.checkers.sanitizers import occasions
from sanrig.core import files, owned
from sanrig.runners.programs import KEEP_GOING, RUNNER, Program, folders_beside, programs_beside

LATE_NANOSECONDS = 300_000_000  # for a filter or a copy that finishes a generator's file


def variables(tree: Tree, checks_leaks: bool) -> dict[str, str]:
    """Return the variables with which the programs that a build runs keep records and log their reports."""
    return {RUNNER: str(_runner(tree)), KEEP_GOING: "1", **as_builds_own(occasions.in_a_watched_build(checks_leaks))}


@contextmanager
def watching(tree: Tree) -> Iterator[None]:
    """Watch the programs that the block's build runs.

    One that left a report is removed first, so that it runs again.
    """
    _runner(tree).parent.mkdir(exist_ok=True)
    earlier, steps = folders_beside(_runner(tree)), files.signature(tree.state("steps"))
    for program in programs(tree):
        if _has_report_that_counts(program, tree):
            freshness.discard(program.invocation.program, tree)
    try:
        yield
    finally:
        # A package that is up to date is not built at all, so what its last build showed still stands.
        has_built = files.signature(tree.state("steps")) != steps
        for folder in earlier:
            if has_built or not log_files(folder):
                owned.discard(folder)
        learn_generators(tree)


def programs(tree: Tree) -> list[Program]:
    """Return the programs that the last build ran."""
    return programs_beside(_runner(tree)) if _runner(tree).parent.is_dir() else []


def forget_tests(tree: Tree) -> None:
    """Drop the logs of all but the generators, as the test run will start those programs again."""
    known = generators(tree)
    for program in programs(tree):
        if generator_key(program) not in known:
            owned.discard(program.logs)


def generators(tree: Tree) -> dict[str, str]:
    """Return a source file that each generator makes, by `generator_key`."""
    return dict(files.recall(tree.state("generators"), "") or {})


def generator_key(program: Program) -> str:
    """Identify a generator by its whole command, because one program may both generate code and test itself."""
    return files.digest(program.invocation)


def learn_generators(tree: Tree) -> None:
    """Note each program that wrote a file which a compiler then read. Next time it may leave that file as it is."""
    known, ran = generators(tree), programs(tree)
    if all(generator_key(program) in known for program in ran):
        return
    freshness.catch_up(tree)
    for path in {path for inputs in Steps.load(tree).compiled.values() for path in inputs}:
        writer = _writer(Path(path), ran) if os.path.isfile(path) else None
        if writer:
            known[generator_key(writer)] = os.path.basename(path)
    files.remember(tree.state("generators"), "", known)


def _writer(source: Path, ran: Sequence[Program]) -> Program | None:
    """Find the program that wrote a file: the one whose output went there, or else the shortest that was running."""
    written = source.stat().st_mtime_ns
    if written < ran[0].began - LATE_NANOSECONDS:
        return None
    real = str(source.resolve())
    direct = [program for program in ran if program.stdout == real]
    during = [
        program for program in ran if program.began <= written <= (program.ended or 0) and _names(program, source)
    ]
    after = [
        program
        for program in ran
        if 0 < written - (program.ended or 0) < LATE_NANOSECONDS and _may_be_passed_on(program, source)
    ]
    during.sort(key=lambda program: (program.ended or 0) - program.began)
    return next(iter(direct or during or reversed(after)), None)


def _names(program: Program, source: Path) -> bool:
    """Whether the file's name or folder is among its arguments, or the name in its binary.

    In a parallel build, a test may well be running as something else writes a source file.
    """
    command, binary = program.invocation, Path(program.invocation.program)
    folders = (Path(command.folder, word.rpartition("=")[2]).resolve() for word in command.arguments)
    if any(source.name.partition(".")[0] in word for word in command.arguments) or source.resolve().parent in folders:
        return True
    return binary.is_file() and os.fsencode(source.name) in binary.read_bytes()


def _may_be_passed_on(program: Program, source: Path) -> bool:
    """Whether its output goes down a pipeline, or to a draft that is named like the source file."""
    if program.stdout.startswith("pipe:") and program.stdout != program.stderr:
        return True
    names = (os.path.basename(word) for word in (program.stdout, *program.invocation.arguments))
    return any(name.startswith(f"{source.stem}.") for name in names)


def _has_report_that_counts(program: Program, tree: Tree) -> bool:
    paths = log_files(program.logs)
    if not paths or generator_key(program) not in generators(tree):
        return bool(paths)
    return any(not report.leak for report in read_logs(paths).reports)


def _runner(tree: Tree) -> Path:
    return tree.path / "build-logs" / "build"
