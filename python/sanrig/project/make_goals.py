"""Builds with a Makefile that says nothing about its tests but the goal that runs them."""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sanrig.frameworks.judges import GnuJudge
from sanrig.frozen import frozen
from sanrig.project.listed_tests import ListedTest
from sanrig.project.makefile import Database, Make, Rule, makefile_in
from sanrig.project.tree import StepFailed
from sanrig.sanitizer.processes import read_processes

GOALS = ("check", "test", "tests", "run-tests", "run_tests", "runtests", "unittest")
_COMPILES = re.compile(r"\$[({](CC|CXX|LD|AR|LINK\.\w+|COMPILE\.\w+)[)}]|(^|[\s@])(cc|gcc|clang|[cg]\+\+|clang\+\+)\s")
_RUNS = re.compile(r"(^|[;&|]|\bdo|\bthen|valgrind.*?)[\s@+-]*(\.?/|\$[@<^]|\$[({]MAKE)", re.MULTILINE)
_RUNS_ITS_TARGET = re.compile(r"(^|[;&])[\s@]*\./\$@", re.MULTILINE)  # a test that is run as soon as it is built
_LINTS = re.compile(r"cppcheck|clang-(format|tidy)|scan-build|splint|checkpatch|sparse")


@frozen
class TestGoal:
    folder: Path
    name: str
    database: Database

    @property
    def is_program(self) -> bool:
        """The goal only makes a program of its name, which the user is meant to start."""
        rule = self.database.rules.get(self.name, Rule())
        names_itself = re.search(rf"-o ?(\$@|{re.escape(self.name)})(\s|$)", rule.recipe)
        is_implicit = not rule.recipe and any(Path(name).stem == self.name for name in rule.prerequisites)
        return bool(names_itself and _only_compiles(rule)) or (is_implicit and not rule.is_phony)

    @property
    def others(self) -> list[str]:
        """Goals that may run further tests."""
        reached = self.database.reached_from(self.name)
        rules = {name: self.database.rules[name] for name in GOALS if name in self.database.rules}
        others = (name for name, rule in rules.items() if rule.recipe or set(rule.prerequisites) - set(reached))
        return [name for name in others if name not in reached and not _only_lints(self.database, name)]


def find_goal(make: Make, root: Path, database: Database, ignored: Collection[str]) -> TestGoal | None:
    if name := _goal_in(make, root, database, ignored):
        return TestGoal(root, name, database)
    for folder in (root / name for name in ("test", "tests", "src") if makefile_in(root / name)):
        nested = make.database(folder)
        if name := _goal_in(make, folder, nested, ignored):
            return TestGoal(folder, name, nested)
    default = database.variables.get(".DEFAULT_GOAL", "")
    recipes = (database.rules.get(name, Rule()).recipe for name in database.reached_from(default))
    return TestGoal(root, default, database) if any(map(_RUNS_ITS_TARGET.search, recipes)) else None


def _goal_in(make: Make, folder: Path, database: Database, ignored: Collection[str]) -> str | None:
    rules = database.rules
    named = [name for name in GOALS if name in rules and (rules[name].recipe or rules[name].prerequisites)]
    if not named and any(rules.get(name, Rule()).recipe for name in (".DEFAULT", "%")):  # it passes every goal on
        named = [name for name in GOALS[:2] if make.knows(folder, name)]
    return next((name for name in named if name not in ignored and not _only_lints(database, name)), None)


def _only_lints(database: Database, goal: str) -> bool:
    recipes = [database.rules.get(name, Rule()).recipe for name in database.reached_from(goal)]
    return any(recipes) and all(_LINTS.search(recipe) for recipe in recipes if recipe)


def _only_compiles(rule: Rule) -> bool:
    return bool(_COMPILES.search(rule.recipe)) and not _RUNS.search(rule.recipe)


def build(make: Make, root: Path, database: Database, goal: TestGoal | None, jobs: int) -> set[str]:
    """The default goal, and the programs that the tests need. Returns the names of those that the build ran."""
    started = set()
    if not (goal and goal.folder == root and _default_runs_tests(goal)):
        started = _run_in_parallel(make, root, jobs)
    if goal and goal.is_program:
        started |= _run_in_parallel(make, goal.folder, jobs, goal.name)
    elif goal and (programs := _programs_for(goal)):
        _build_ahead(make, goal.folder, jobs, programs)
    return {path.name for path in started}


def _default_runs_tests(goal: TestGoal) -> bool:
    """Then they would run unchecked, and perhaps not a second time."""
    database = goal.database
    by_default = set(database.reached_from(database.variables.get(".DEFAULT_GOAL", "")))
    shared = (database.rules.get(name, Rule()) for name in database.reached_from(goal.name) if name in by_default)
    return (goal.name in by_default and not goal.is_program) or any(_RUNS_ITS_TARGET.search(r.recipe) for r in shared)


def _programs_for(goal: TestGoal) -> list[str]:
    """The prerequisites that look like programs, objects or libraries."""
    programs = []
    for name in goal.database.reached_from(goal.name)[1:]:
        rule = goal.database.rules.get(name, Rule())
        has_source = any((goal.folder / f"{name}.{ending}").is_file() for ending in ("c", "cc", "cpp"))
        is_implicit = not rule.recipe and (has_source or name.endswith(".o"))
        if not rule.is_phony and (is_implicit or _only_compiles(rule)):
            programs.append(name)
    return programs


def _build_ahead(make: Make, folder: Path, jobs: int, programs: list[str]) -> None:
    """It only saves time: whatever is missing afterwards, the tests' goal makes."""
    with suppress(StepFailed):
        make.run("Building the tests", folder, "-k", f"-j{jobs}", *programs, env=_watching(make))
    for path in _started(make):  # it ran unchecked, so the goal has to make it and run it again
        if path.is_relative_to(make.tree.native.resolve()):
            path.unlink(missing_ok=True)


def _run_in_parallel(make: Make, folder: Path, jobs: int, *goals: str) -> set[Path]:
    make.run_in_parallel("The build", folder, jobs, *goals, env=_watching(make))
    return _started(make)


def _watching(make: Make) -> dict[str, str]:
    """The variables that make each instrumented program record its start, for `_started`."""
    logs = make.tree.path / "build-processes"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    return {"SANRIG_LOGS": str(logs), "SANRIG_REPORTS_TO_STDERR": "1"}


def _started(make: Make) -> set[Path]:
    processes = read_processes(make.tree.path / "build-processes").values()
    return {Path(process.invocation.program) for process in processes if process.invocation}


def as_test(make: Make, root: Path, folder: Path, goal: str) -> ListedTest:
    place = [] if folder == root else ["-C", os.path.relpath(folder, root)]
    # -k, so that one finding does not hide the programs after it.
    argv = make.argv("-k", goal)
    return ListedTest(" ".join(["make", *place, goal]), argv, str(folder), GnuJudge("plain"), is_serial=True)


def list_goal(make: Make, root: Path, goal: TestGoal) -> ListedTest:
    if goal.is_program:
        program = goal.folder / goal.name
        return ListedTest(os.path.relpath(program, root), [str(program)], str(goal.folder))
    return as_test(make, root, goal.folder, goal.name)
