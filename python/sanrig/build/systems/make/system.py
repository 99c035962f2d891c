"""Projects with a plain Makefile, built in a copy and tested with their own test goals."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sanrig.build import build_logs
from sanrig.build.freshness import never_stale
from sanrig.build.missing import COMMAND_NOT_FOUND, what_is_missing
from sanrig.build.result import Build
from sanrig.build.sources.copy import SourceCopy
from sanrig.build.steps import Steps
from sanrig.build.systems.make import compilers
from sanrig.build.systems.make.goals import MakeTests, TestsInCopy, goals_by_folder, is_only_linked
from sanrig.build.systems.make.makefile import GOALS, Make, makefile_in
from sanrig.build.systems.make.stamps import find_stamps
from sanrig.build.systems.protocols import Kind
from sanrig.build.systems.runner_file import listing_file
from sanrig.build.tree import StepFailed
from sanrig.build.workspace import Workspace
from sanrig.core import files
from sanrig.core.events import Unchecked
from sanrig.core.model import Problem
from sanrig.runners.make import failed_targets

_HELP_GOALS = ("help", "usage", "info")
_UNITS = (".c", ".cc", ".cpp", ".cxx")


class PlainMake:
    def __init__(self, workspace: Workspace) -> None:
        workspace.require_plain_compilers("Make")
        self._workspace, self._tree = workspace, workspace.tree
        self._copy = workspace.source_copy()

    def configure(self) -> None:
        self._copy.refresh(files.digest(self._workspace.defines, self._workspace.variables))

    def has_tests(self) -> bool:
        return self._builder.has_tests()

    def test_switches(self) -> list[tuple[str, str]]:
        return []

    def build(self) -> None:
        self.configure()
        self._builder.build()

    def result(self) -> Build | None:
        if not listing_file(self._tree).is_file():
            return None
        return self._copy.own_part(self._workspace.inventory())

    @cached_property
    def _builder(self) -> "GoalBuilder":
        return GoalBuilder(self._workspace, self._copy, self._workspace.defines)


class GoalBuilder:
    """Builds the default goal. Also for a Makefile that `configure` wrote without Automake."""

    def __init__(
        self, workspace: Workspace, copy: SourceCopy, defines: Mapping[str, str], after: Path | None = None
    ) -> None:
        """Files that are no newer than `after` come from the configure step."""
        self._workspace, self._tree, self._copy, self._after = workspace, workspace.tree, copy, after
        given = [f"{name}={value}" for name, value in defines.items() if name not in ("CC", "CXX")]
        overrides = compilers.overrides(workspace, Make(self._tree, workspace.env, given), copy.root)
        self._make = Make(self._tree, workspace.env, [*given, *overrides])
        self._key = files.digest(given, files.signature(copy.root / str(makefile_in(copy.root))))

    def has_tests(self) -> bool:
        """Return whether there are tests.

        With no test goal, only a build can tell whether the default goal runs some.
        """
        if not (self._default_runs_tests or goals_by_folder(self._make, self._copy.root)):
            with build_logs.watching(self._tree):
                self._build_default()
            return self._default_runs_tests
        return True

    def build(self) -> None:
        """Build the default goal and save the test goals.

        If the default goal runs tests, it becomes the first test goal, so that they run in order and are monitored.
        """
        if not (self._default_runs_tests and self._workspace.is_for_tests):
            self._build_default()
        if self._default_runs_tests and self._workspace.is_for_tests:
            build_logs.forget_tests(self._tree)
        root, made = self._copy.root, self._copy.outputs(self._after)
        goals = goals_by_folder(self._make, root)
        if self._default_runs_tests:
            default, ran_tests = self._default_goal, {*self._ran_tests, *GOALS}
            goals = {".": []} | goals
            goals["."] = [default, *(goal for goal in goals["."] if goal != default)]
            if self._workspace.profile.checkers and self._workspace.toolchain.platform.runs_own_code:
                # Only then do programs record which recipes ran them.
                made = [name for name in made if not is_only_linked(self._tree.native / name, ran_tests)]
        else:
            wanted = {root / folder / goal for folder, names in goals.items() for goal in names}
            made = [name for name in made if self._tree.native / name in wanted]
        with_stamps(MakeTests(goals, self._make.variables, to_remove=made), self._make, self._copy).save(self._tree)

    @property
    def _default_runs_tests(self) -> bool:
        return self._default_goal in GOALS or bool(self._ran_tests)

    @property
    def _ran_tests(self) -> set[str]:
        """Return the names of the default goal's targets whose recipes have run tests."""
        return set(files.recall(self._tree.state("default-goal"), self._key) or ())

    @cached_property
    def _default_goal(self) -> str:
        return "all" if self._only_prints_help else self._first_goal

    @cached_property
    def _first_goal(self) -> str:
        return self._make.values(self._copy.root, "$(.DEFAULT_GOAL)")[0]

    @cached_property
    def _only_prints_help(self) -> bool:
        return self._first_goal in _HELP_GOALS and self._make.has_recipe(self._copy.root, "all")

    def _build_default(self) -> None:
        self._tree.announce("Building")
        goals = ["all"] if self._only_prints_help else []
        try:
            with self._copy.building(), never_stale(self._tree):
                self._make.build("The build", self._copy.root, self._workspace.jobs, *goals)
        except StepFailed as failure:
            # A test that fails is for the test run to report.
            if not self._workspace.is_for_tests or Steps.load(self._tree).failed:
                raise
            if not self._note_tests(failed_targets(failure.output)) and not self._goes_on_without_tool(failure):
                raise
        else:
            self._note_tests([])

    def _goes_on_without_tool(self, failure: StepFailed) -> bool:
        """Leave it to the test goals to build what they need, if a tool is missing. It is often one for the manual."""
        missing = what_is_missing(self._workspace.project, failure.output)
        if not missing or COMMAND_NOT_FOUND not in failure.output or not goals_by_folder(self._make, self._copy.root):
            return False
        self._tree.emit(Unchecked(self._tree.profile, f"What only the default goal builds. {missing.hint}"))
        return True

    def _note_tests(self, failed: list[str]) -> bool:
        """If the build ran a program that generates no source code, remember the targets that must be made again."""
        build_logs.learn_generators(self._tree)
        generators = build_logs.generators(self._tree)
        tests = [each for each in build_logs.programs(self._tree) if build_logs.generator_key(each) not in generators]
        if tests:
            targets = [*self._ran_tests, *failed, *(target for program in tests for target in program.targets)]
            files.remember(self._tree.state("default-goal"), self._key, sorted({*map(os.path.basename, targets)}))
        return self._default_runs_tests


def with_stamps(tests: MakeTests, make: Make, copy: SourceCopy) -> MakeTests:
    """Add the files that the user's own test runs may have left."""
    to_remove, to_age = find_stamps(make, copy)
    return replace(tests, to_remove=[*tests.to_remove, *to_remove], to_age=to_age)


def _has_native_sources(root: Path) -> bool:
    """Return whether the project has C or C++ sources. Many a Makefile only builds the documentation."""
    for _, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name != "site-packages"]
        if any(name.endswith(_UNITS) for name in names):
            return True
    return False


NO_TESTS = Problem("The Makefile has no 'check' or 'test' goal.", "Say what runs the tests with --test-command.")
KIND = Kind(
    "Makefile",
    lambda root: bool(makefile_in(root)),
    PlainMake,
    TestsInCopy(NO_TESTS),
    _has_native_sources,
    builds_in_a_copy=True,
)
