"""Finds the test goals of a built Make or Automake project, and makes a suite of each folder's."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from sanrig.build.project import is_side_folder
from sanrig.build.result import Build
from sanrig.build.sources.copy import copy_of_root, keep_from_tests, start_afresh
from sanrig.build.sources.leftovers import is_binary
from sanrig.build.systems.make.makefile import GOALS, Make, makefile_in
from sanrig.build.systems.runner_file import read_listing, write_listing
from sanrig.build.tree import Tree
from sanrig.core.frozen import frozen
from sanrig.core.model import Problem
from sanrig.frameworks.suite import Rules, Suite, Test
from sanrig.runners.automake import Harness
from sanrig.runners.make import MakeGoals, program
from sanrig.settings import Settings

_PROGRAMS = "$(check_LIBRARIES) $(check_LTLIBRARIES) $(check_PROGRAMS) $(filter $(EXTRA_PROGRAMS),$(TESTS))"


@frozen
class MakeTests:
    """The test goals that a build found. Folders are relative to the project's, and files to the build system's."""

    goals: Mapping[str, Sequence[str]]  # by folder
    variables: Sequence[str] = ()
    harnesses: Sequence[Harness] = ()
    to_remove: Sequence[str] = ()  # before the goals run, as Make would skip what makes them
    to_age: Sequence[str] = ()  # the same, for files that may also be the tests' input

    def save(self, tree: Tree) -> None:
        write_listing(tree, asdict(self))


def goals_by_folder(make: Make, root: Path) -> dict[str, list[str]]:
    """Return the top Makefile's test goals, or if it has none, those of each Makefile one folder down."""
    if goals := make.test_goals(root):
        return {".": goals}
    folders = (path for path in sorted(root.glob("[!.]*/")) if makefile_in(path) and not is_side_folder(path))
    goals_of = {folder.name: make.test_goals(folder) for folder in folders}
    return {name: goals for name, goals in goals_of.items() if goals}


def is_automake(folder: Path) -> bool:
    name = makefile_in(folder)
    return name is not None and b"by automake" in (folder / name).read_bytes()[:200]


def automake_folders(make: Make, root: Path, folder: Path) -> Iterator[tuple[Harness, list[str]]]:
    """Yield each folder that `make check` visits, in its order, with the programs and libraries built there."""
    if not is_automake(folder):
        return
    texts = ("$(SUBDIRS)", "$(TESTS)", "$(TEST_LOGS)", _PROGRAMS, "$(value TESTS_ENVIRONMENT)")
    *lists, environment = make.values(folder, *texts)
    subfolders, tests, logs, programs = (text.split() for text in lists)
    for name in subfolders if "." in subfolders else [*subfolders, "."]:
        if name == ".":
            yield Harness(os.path.relpath(folder, root), tests, logs, environment), programs
        else:
            yield from automake_folders(make, root, folder / name)


@frozen
class TestsInCopy:
    """The `TestSource` of a Make or Automake project."""

    absence: Problem

    def suites(self, build: Build, settings: Settings, env: Mapping[str, str]) -> list[Suite]:
        root = copy_of_root(build)
        tests = _load(build.tree, root, env)
        reset, keep = partial(_reset, build, tests), partial(_keep_binaries, build.tree)
        return [
            _suite(MakeGoals(root, root / folder, goals, tests.variables, tests.harnesses, reset, keep))
            for folder, goals in tests.goals.items()
        ]

    def no_tests(self, build: Build) -> Problem:
        return self.absence


def _load(tree: Tree, root: Path, env: Mapping[str, str]) -> MakeTests:
    document = read_listing(tree)
    if document.pop("version") == 1:
        return _migrated(document["tests"], tree, root, env)
    harnesses = [Harness(**fields) for fields in document["harnesses"]]
    return replace(MakeTests(**document), harnesses=harnesses)


def _migrated(entries: Sequence[Mapping[str, Any]], tree: Tree, root: Path, env: Mapping[str, str]) -> MakeTests:
    """Convert a listing of version 1, by asking Make again with the variables and the goal of its command."""
    if is_automake(root):
        harnesses = [harness for harness, _ in automake_folders(Make(tree, env), root, root)]
        return MakeTests({".": ["check"]}, (), harnesses)
    goals: dict[str, list[str]] = {}
    variables = []
    for entry in entries:
        variables = entry["argv"][1:-2]
        goals[os.path.relpath(Path(entry["cwd"]).resolve(), root.resolve())] = [os.path.basename(entry["argv"][-1])]
    return MakeTests(goals, variables)


def _suite(runner: MakeGoals) -> Suite:
    root = runner.root
    folders = {harness.id_of(test, root): harness.folder for harness in runner.harnesses for test in harness.tests}
    tests = [Test(name, group=folder) for name, folder in folders.items()]
    goals = [Test(runner.id_of(goal), is_goal=True) for goal in runner.goals]
    is_serial = any(harness.tests and not harness.logs for harness in runner.harnesses)
    return Suite(
        runner.id_of(next((goal for goal in runner.goals if goal in GOALS), runner.goals[0])),
        (*tests, *goals),
        (program(),),
        runner.folder,
        Rules(serial=True),
        may_split=bool(tests) and not is_serial,
        runner=runner,
    )


def is_only_linked(path: Path, ran_tests: Set[str]) -> bool:
    """Return whether this binary can stay without making Make skip a test.

    Recipes for the names in `ran_tests` started a test, or failed.

    A shared library's recipe may have run a test in an interpreter, which leaves no record.
    """
    is_plain_file = path.is_file() and not path.is_symlink()
    return is_plain_file and path.name not in ran_tests and ".so" not in path.suffixes and is_binary(path)


def _keep_binaries(tree: Tree, ran_tests: Set[str]) -> None:
    keep_from_tests(tree, partial(is_only_linked, ran_tests=ran_tests))


def _reset(build: Build, tests: MakeTests) -> None:
    """Remove or age each file that Make could take for the stamp of a test that has run."""
    tree = build.tree
    start_afresh(build)
    for name in tests.to_remove:
        (tree.native / name).unlink(missing_ok=True)
    for name in tests.to_age:
        path = tree.native / name
        if path.is_file() and not path.is_symlink():
            os.utime(path, (1, 1))
