"""Proves that the tests really ran the instrumented code.

That no test did something holds only until another partition's test does it, so each check ends with one `Reached`.
Whatever else it yields stands on its own.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sanrig.build import build_logs, freshness
from sanrig.build.inventory import Artifact, candidates, take_inventory
from sanrig.build.result import Build
from sanrig.build.steps import Steps
from sanrig.checkers import checkers_of
from sanrig.checkers.logs.log_files import SANITIZER_LOG, VALGRIND_SKIPPED
from sanrig.checkers.logs.processes import read_processes
from sanrig.core.events import Event, Reached, Unchecked
from sanrig.core.model import Problem
from sanrig.frameworks.suite import Suite
from sanrig.proof.instrumentation import (
    LOADED_LOG,
    LOADER_LOG,
    is_checked,
    names_of,
    not_instrumented,
    runs_checked_code,
    some,
)
from sanrig.proof.own_allocator import allocator_problem, own_allocators

IMPORTS = "imports"
INSTRUMENTED_CODE = "instrumented code"
LIBRARY_LOG = "libraries"  # from `inside/native/linked/loaded.c`
_STARTED = re.compile(rb"AddressSanitizer Init done|Running under ThreadSanitizer")
_CHECK_THE_TESTS = "Check that the tests use what this build makes."
_UNDER_VALGRIND = Problem(
    "The tests start their programs under Valgrind, which cannot run code that is built with a sanitizer.",
    "Have them start it as plain 'valgrind', which sanrig replaces, or use the project's own switch to turn it off.",
)


def verify_tests(folders: Mapping[Suite, Sequence[Path]], build: Build, began: float) -> Iterator[Event]:
    """Check that each suite ran code of this build. `folders` are its logs, and `began` is when the run did."""
    name = build.profile.name
    every_folder = [folder for own in folders.values() for folder in own]
    for checker in checkers_of(build.profile):
        if checker.verify_use:
            logs = [path for folder in every_folder for path in sorted(folder.glob(f"{checker.log}*"))]
            yield Reached(name, INSTRUMENTED_CODE, checker.verify_use(logs))
            return
    if any((folder / VALGRIND_SKIPPED).exists() for folder in every_folder):
        yield Unchecked(name, "The tests' own Valgrind checks: Valgrind cannot run code that has a sanitizer.")
    indirect = {suite: own for suite, own in folders.items() if not _starts_checked_code(suite, build)}
    proof = Proof(build, began, [folder for own in indirect.values() for folder in own])
    unproved = [suite for suite, own in indirect.items() if not any(map(proof.ran_checked_code, own))]
    problems = list(proof.problems())
    yield from problems
    if names := [suite.name for suite in unproved if not suite.rules.fixtures_served]:
        yield Unchecked(name, f"Tests that were not seen to run any of the code that sanrig built: {some(names)}.")
    reached_nothing = len(unproved) == len(folders) and _UNDER_VALGRIND not in problems
    yield Reached(name, INSTRUMENTED_CODE, _nothing_reached(build) if reached_nothing else None)


def all_programs_keep_records(build: Build) -> bool:
    """Whether each built program is instrumented, and sanrig's launcher has linked it."""
    programs = [artifact for artifact in build.artifacts if artifact.binary.kind == "program"]
    linked = set(map(os.path.realpath, Steps.load(build.tree).linked))
    if not build.toolchain.platform.runs_own_code:
        return False
    return all(is_checked(program, build) and str(program.path) in linked for program in programs)


def unstarted_programs(folders: Sequence[Path], build: Build) -> Iterator[Event]:
    """Name the programs that a Makefile or a script left out: some may be tests."""
    if not build.toolchain.platform.runs_own_code or not build.profile.sanitizers:
        return
    freshness.catch_up(build.tree)
    processes = (process for folder in folders for process in read_processes(folder).values())
    started = {os.path.basename(process.invocation.program) for process in processes if process.invocation}
    started.update(os.path.basename(program.invocation.program) for program in build_logs.programs(build.tree))
    if names := sorted(Steps.load(build.tree).program_names() - started):
        yield Unchecked(build.profile.name, f"Programs that were built and never ran: {some(names)}.")


def _starts_checked_code(suite: Suite, build: Build) -> bool:
    """Whether the suite's own program is instrumented. pytest counts, since `verify_imports` checks it."""
    return suite.is_python or runs_checked_code(suite, build)


def _nothing_reached(build: Build) -> Problem:
    if not build.toolchain.platform.runs_own_code:
        hint = f"{_CHECK_THE_TESTS} With UBSan alone, let one test start a program itself."
        return Problem("Nothing shows that a test ran any of the instrumented code.", hint)
    code = "the project's code" if build.profile.tool else "the instrumented code"
    return Problem(f"No test ran any of {code}.", _CHECK_THE_TESTS)


class Proof:
    """What ran in the processes of some log folders. A binary is known by its path or its build id."""

    def __init__(self, build: Build, began: float, folders: Sequence[Path]) -> None:
        self._build, self._began = build, began
        self._by_id = {artifact.binary.build_id: artifact for artifact in build.all_artifacts}
        self._recorded = {folder: _recorded(folder, build) for folder in folders}
        self._loads = {folder: _loader_logs(folder) for folder in folders}
        paths = {path for by_pid in self._recorded.values() for path in _all(by_pid) if not build.artifact(path)}
        self._others = self._inspect(map(Path, paths), "ran")

    def ran_checked_code(self, folder: Path) -> bool:
        build = self._build
        for path in _all(self._recorded[folder]):
            artifact = self._identify(path)
            # Only code that sanrig has linked leaves a record, and a test may delete its program.
            if is_checked(artifact, build) if artifact else not os.path.exists(path):
                return True
        if any(map(self._has_foreign_link, self._unrecorded(folder))):
            return True
        # Other systems keep no records. There ASan and TSan, which only instrumented code loads, say when they start.
        logs = folder.glob(f"{SANITIZER_LOG}.*") if not build.toolchain.platform.runs_own_code else ()
        return any(_STARTED.search(path.read_bytes()) for path in logs)

    def problems(self) -> Iterator[Problem]:
        """Yield a problem for what ran and could not be checked."""
        build = self._build
        paths = {path for by_pid in self._recorded.values() for path in _all(by_pid)}
        ran = [artifact for artifact in map(self._identify, paths) if artifact]
        if replaced := own_allocators(ran, build):
            yield allocator_problem(replaced, build)
        loads = [names for folder in self._loads for names in self._unrecorded(folder)]
        if any(name.startswith("vgpreload_") for names in loads for name in names):
            yield _UNDER_VALGRIND
        else:
            plain = self._plain_programs({name for names in loads if not self._has_runtime(names) for name in names})
            if plain:
                yield not_instrumented(plain)

    def _identify(self, path: str) -> Artifact | None:
        """Return the binary at this path, if it is the build's, a copy of one that is, or was made during the run."""
        if known := self._build.artifact(path):
            return known
        other = self._others.get(Path(path).resolve())
        if other is None:
            return None
        if other.binary.build_id and other.binary.build_id in self._by_id:
            return self._by_id[other.binary.build_id]
        is_in_tree = other.path.is_relative_to(self._build.tree.native.resolve())
        return other if is_in_tree or other.path.stat().st_mtime >= self._began else None

    def _unrecorded(self, folder: Path) -> list[set[str]]:
        """Return the names of the loaded files of each process that is only in the loader's log."""
        return [names for pid, names in self._loads[folder].items() if pid not in self._recorded[folder]]

    def _has_foreign_link(self, names: set[str]) -> bool:
        """Whether a process ran instrumented code that left no record, because a driver such as gfortran linked it."""
        checked = (artifact for artifact in self._build.artifacts if is_checked(artifact, self._build))
        return self._has_runtime(names) and any(_stem(artifact.path) in names for artifact in checked)

    def _has_runtime(self, names: set[str]) -> bool:
        return _stem(self._build.toolchain.runtime(self._build.profile.sanitizers) or "?") in names

    def _plain_programs(self, names: set[str]) -> list[Artifact]:
        """Return the uninstrumented programs of these names that the build or the tests made.

        A prebuilt file keeps its date when it is copied.
        """
        tree = self._build.tree
        paths = [path for path in candidates(tree.native) if path.name in names] if names else []
        made = [path for path in paths if path.stat().st_mtime >= tree.state("tree").stat().st_mtime]
        programs = (artifact for artifact in self._inspect(made, "plain").values() if artifact.binary.kind == "program")
        return [program for program in programs if not is_checked(program, self._build)]

    def _inspect(self, paths: Iterable[Path], name: str) -> dict[Path, Artifact]:
        present = [path for path in paths if path.is_file()]
        found = take_inventory(present, self._build.tree.state(f"inventory-{name}")) if present else ()
        return {artifact.path: artifact for artifact in found}


def _recorded(folder: Path, build: Build) -> dict[str, set[str]]:
    """Return the paths of the programs and libraries that each process has recorded, by its pid."""
    found: dict[str, set[str]] = defaultdict(set)
    for pid, process in read_processes(folder).items():
        if process.invocation:
            found[str(pid)].add(process.invocation.program)
    for log in folder.glob(f"{LIBRARY_LOG}*"):
        for record in os.fsdecode(log.read_bytes()).split("\0")[:-1]:
            number, _, path = record.partition(" ")
            found[number].add(path)
    for log in folder.glob(f"{LOADED_LOG}*.*"):
        found[log.suffix[1:]].update(_imported(log))
    for checker in checkers_of(build.profile):
        if checker.loaded_in:
            for log in folder.glob(f"{checker.log}*"):
                found[log.suffix[1:]].update(checker.loaded_in(log))
    return found


def _all(by_pid: Mapping[str, set[str]]) -> set[str]:
    return set().union(*by_pid.values())


def _loader_logs(folder: Path) -> dict[str, set[str]]:
    """Return the names of the files that each process has initialized, by its pid."""
    found = {}
    for log in folder.glob(f"{LOADER_LOG}.*"):
        paths = re.findall(r"(?:calling init|initialize program): (.*)", os.fsdecode(log.read_bytes()))
        found[log.suffix[1:]] = set(map(_stem, paths))
    return found


def _stem(path: str | Path) -> str:
    return os.path.basename(path).partition(".so")[0]


def _imported(log: Path) -> list[str]:
    return [json.loads(line) for line in log.read_text().splitlines() if line.endswith('"')]


def verify_imports(logs: Path, build: Build) -> Iterator[Event]:
    """Check that the Python processes loaded the native modules that sanrig built, and no stale copy."""
    own = build.packaged
    loaded = {Path(path).resolve() for log in logs.glob(f"*/{LOADED_LOG}.*") for path in _imported(log)}
    libraries = [artifact for artifact in own if artifact.binary.kind == "library"]
    unused = [artifact for artifact in libraries if artifact.path not in loaded]
    build_dir = build.tree.path.resolve().parent
    stale = sorted(p for p in loaded if p.is_relative_to(build.project.directory) and not p.is_relative_to(build_dir))
    problem, unchecked = None, ""
    if stale:
        yield Problem(f"The tests loaded {stale[0]}, not the copy that sanrig built.", "Delete that stale file.")
    elif libraries and not any(is_checked(artifact, build) for artifact in libraries if artifact not in unused):
        hint = "They may use a pure-Python fallback, or the module may fail to import: try it with 'sanrig exec'."
        problem = Problem(f"The tests never loaded the native code that was built: {names_of(libraries)}.", hint)
    elif unused:
        unchecked = f"No Python test loaded {names_of(unused)}."
    yield Reached(build.profile.name, IMPORTS, problem, unchecked)
