"""Chooses a build strategy that gives tests: the project as it is, with an option on, or by another build system."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from sanrig.build import build_logs
from sanrig.build.missing import (
    installed_state,
    look_again_after_install,
    what_is_missing,
)
from sanrig.build.project import Project
from sanrig.build.result import Build
from sanrig.build.search import unregistered
from sanrig.build.search.identify import candidates, without_build_file
from sanrig.build.search.no_tests import no_tests_error, quiet_causes
from sanrig.build.systems import kind_named
from sanrig.build.systems.protocols import BuildSystem
from sanrig.build.tree import StepFailed
from sanrig.build.workspace import Workspace, cache_dir, open_workspace
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Emit, Remark, Unchecked
from sanrig.core.frozen import frozen
from sanrig.core.profile import Profile
from sanrig.settings import Request
from sanrig.toolchain import Toolchain

CHOICE_VERSION = "2"
MOST_TRIALS = 4
_PLAIN_SWITCH = re.compile(r"(?i)(\w+?[_-])??((build|enable|with|unit)[_-]?)*test(s|ing|suite)?([_-]enabled?)?")
_SPECIAL_TESTS = re.compile(r"(?i)fuzz|bench|perf|long|slow|stress|install|network|valgrind|cuda|gtest|cover|system")

Switch = tuple[str, str]


class BuildStrategy(NamedTuple):
    project: Project
    switches: tuple[Switch, ...] = ()

    @property
    def options(self) -> str:
        return " ".join(f"-D {name}={value}" for name, value in self.switches)


class OpenedBuild(NamedTuple):
    workspace: Workspace
    system: BuildSystem


Check = Callable[[OpenedBuild], bool]


@frozen
class Chooser:
    request: Request
    project: Project
    profile: Profile
    toolchain: Toolchain
    emit: Emit
    checks_leaks: bool = False  # in the programs that the build runs
    is_for_tests: bool = False

    def remembered(self) -> OpenedBuild:
        """Open the build that the last search chose. Every command uses it, so that they share one tree."""
        strategy = self._recall() or BuildStrategy(self.project)
        self._announce(strategy)
        return self._open(strategy)

    def with_tests(self, are_needed: bool) -> OpenedBuild:
        """Open a build that has tests, configuring several times if need be. A release build is left as it is."""
        is_for_tests = are_needed or self.request.archive or self.profile.checkers
        if self.request.settings.test_command or not is_for_tests or not kind_named(self.project.kind).is_searched:
            return self.remembered()
        known = self._recall()
        first = known or BuildStrategy(self.project)
        opened = self._configured(first)
        if _has_tests(opened) or (known and (not are_needed or self._may_guess(opened))):
            self._announce(first)
            return opened
        strategy, no_tests_error = self._search()
        choice = strategy or BuildStrategy(self.project)
        files.remember(self._file, self._key, [choice.project.kind, str(choice.project.root), choice.switches])
        files.remember(self._file.with_suffix(".found"), self._key, strategy is not None)
        if not strategy and are_needed:
            raise no_tests_error
        return self.remembered()

    def _configured(self, strategy: BuildStrategy) -> OpenedBuild:
        """Open and configure the build. If that lacks a package, try without the parts that no test needs."""
        opened = self._open(strategy)
        look_again_after_install(opened.workspace.tree)
        try:
            opened.system.configure()
        except StepFailed as failure:
            if self._left_out or not what_is_missing(self.project, failure.output):
                raise
            parts = kind_named(strategy.project.kind).optional_parts(opened.workspace)
            parts = {name: value for name, value in parts.items() if name not in self._given}
            files.remember(self._parts_file, self._key + installed_state(), parts)
            if not parts or not self._works(strategy, [], _is_configurable):
                self._parts_file.unlink()
                raise
            return self._open(strategy)
        return opened

    @property
    def _left_out(self) -> dict[str, str]:
        return dict(files.recall(self._parts_file, self._key + installed_state()) or {})

    @property
    def _given(self) -> set[str]:
        return {name.partition(":")[0] for name in (*self.request.settings.defines, *self.profile.defines)}

    def _may_guess(self, opened: OpenedBuild) -> bool:
        """Whether the last search settled for tests that no runner knows, and those are still there."""
        return bool(files.recall(self._file.with_suffix(".found"), self._key)) and _has_unregistered_tests(opened)

    def _search(self) -> tuple[BuildStrategy | None, CannotVouch]:
        """Search for a strategy with tests. Also return the error to raise if there is none."""
        workspace, system = self._open(BuildStrategy(self.project))
        system.configure()
        switches = self._switches(system)
        problem = kind_named(self.project.kind).tests.no_tests(
            Build(self.project, self.profile, self.toolchain, workspace.tree)
        )
        failures = quiet_causes(workspace.tree)
        strategy = next(self._strategies(switches, failures, _has_tests), None)
        # If a switch fails, as for lack of GoogleTest, or if there are several, a guess could leave the real tests out.
        likeliest = _likeliest(switches)
        if not strategy and (not likeliest or (len(likeliest) == 1 and not failures)):
            strategy = next(self._unregistered(switches), None)
        if not (strategy or likeliest or failures):
            bare = map(BuildStrategy, self._bare())
            strategy = next((each for each in bare if self._works(each, [], _compiles)), None)
        error = no_tests_error(self.project, workspace.tree, problem, switches, failures)
        if len(likeliest) > 1 and not failures:  # they may only work together
            error.add_options = " ".join(f"-D {shlex.quote('='.join(switch))}" for switch in likeliest)
        return strategy, error

    def _unregistered(self, switches: list[Switch]) -> Iterator[BuildStrategy]:
        """Yield the strategies that build tests which no runner knows."""
        yield from self._strategies(switches, [], _has_unregistered_tests, with_others=False)
        if self._works(BuildStrategy(self.project), [], _has_unregistered_tests):
            yield BuildStrategy(self.project)
        yield from self._strategies([], [], _has_unregistered_tests)

    def _strategies(
        self, switches: list[Switch], failures: list[CannotVouch], has_tests: Check, with_others: bool = True
    ) -> Iterator[BuildStrategy]:
        """Yield the switches that each give tests, or else the project's other build systems that do."""
        strategies = (BuildStrategy(self.project, (switch,)) for switch in _likeliest(switches))
        working = [strategy for strategy in strategies if self._works(strategy, failures, has_tests)]
        together = BuildStrategy(self.project, tuple(switch for each in working for switch in each.switches))
        if len(working) == 1 or (working and self._works(together, failures, has_tests)):
            yield together
        settings = self.request.settings
        is_for_this_system = settings.defines or settings.preset or settings.toolchain
        if working or is_for_this_system or not with_others:
            return
        for other in candidates(self.project.directory, settings):
            if other != self.project and kind_named(other.kind).is_searched:
                yield from self._other_system(other, failures, has_tests)

    def _other_system(self, other: Project, failures: list[CannotVouch], has_tests: Check) -> Iterator[BuildStrategy]:
        failed_before = len(failures)
        if self._works(BuildStrategy(other), failures, has_tests):
            yield BuildStrategy(other)
        elif len(failures) == failed_before:
            switches = self._switches(self._open(BuildStrategy(other)).system)
            yield from replace(self, project=other)._strategies(switches, failures, has_tests, with_others=False)

    def _switches(self, system: BuildSystem) -> list[Switch]:
        return [switch for switch in system.test_switches() if switch[0] not in self._given]

    def _works(self, strategy: BuildStrategy, failures: list[CannotVouch], has_tests: Check) -> bool:
        try:
            opened = self._open(strategy)
            works = has_tests(opened)
        except CannotVouch as failure:
            how = strategy.options or f"--kind {strategy.project.kind}"
            missing = what_is_missing(self.project, failure.output) if isinstance(failure, StepFailed) else None
            hint, command = missing or ("", "")
            message = f"sanrig tried {how}. {failure.message}\n{f'{hint} {failure.hint}'.strip()}"
            failures.append(CannotVouch(message, run_first=command))
            return False
        if strategy.switches and not works:
            failures += quiet_causes(opened.workspace.tree)
        return works

    def _open(self, strategy: BuildStrategy) -> OpenedBuild:
        request, kind = self.request, kind_named(strategy.project.kind)
        added = self._left_out if strategy.project == self.project else {}
        added |= strategy.switches
        if added:
            request = replace(request, settings=replace(request.settings, defines=added | request.settings.defines))
        workspace = open_workspace(
            request, strategy.project, self.profile, self.toolchain, kind.needs_python, self.emit
        )
        env = {**workspace.env, **build_logs.variables(workspace.tree, self.checks_leaks)}
        if self.toolchain.platform.runs_own_code:
            workspace = replace(workspace, env=env)
        workspace = replace(workspace, is_for_tests=self.is_for_tests)
        return OpenedBuild(workspace, kind.system(workspace))

    def _announce(self, strategy: BuildStrategy) -> None:
        project, name = strategy.project, self.profile.name
        if project.guessed_build and not self.project.guessed_build:
            self.emit(Remark(f"[{name}] The {self.project.kind} build has no tests, so sanrig compiles them itself."))
        elif project.kind != self.project.kind:
            self.emit(
                Remark(f"[{name}] The {self.project.kind} build has no tests, so the {project.kind} build is used.")
            )
        if project.root != (self.request.settings.root or project.directory).resolve():
            self.emit(Remark(f"[{name}] Building the project in {project.root.relative_to(project.directory)}"))
        if others := [str(folder.relative_to(project.directory)) for folder in project.passed_over]:
            self.emit(Unchecked(name, f"The other projects in this folder: {', '.join(others)}. Name one to test it."))
        if project == self.project and self._left_out:
            options = " ".join(f"-D {option}={value}" for option, value in self._left_out.items())
            self.emit(
                Unchecked(name, f"What {options} leaves out. sanrig added that, since a package for it is missing.")
            )
        if strategy.switches:
            self.emit(Remark(f"[{name}] The tests are off by default, so sanrig adds {strategy.options}"))

    def _recall(self) -> BuildStrategy | None:
        stored = files.recall(self._file, self._key)
        if not stored:
            return None
        kind, root, switches = stored
        projects = chain([self.project], candidates(self.project.directory, self.request.settings), self._bare())
        project = next((each for each in projects if (each.kind, str(each.root)) == (kind, root)), None)
        return BuildStrategy(project, tuple((name, value) for name, value in switches)) if project else None

    def _bare(self) -> Iterator[Project]:
        """Yield the project as one whose test programs sanrig compiles, unless the user has chosen how it is built."""
        settings = self.request.settings
        if not (settings.kind or settings.defines or settings.preset or settings.toolchain or settings.root):
            project = without_build_file(self.project.directory, self.project.directory)
            yield from [project] if project and project.guessed_build else []

    @cached_property
    def _file(self) -> Path:
        return cache_dir(self.request) / f"choice-{self.profile.name}.json"

    @cached_property
    def _parts_file(self) -> Path:
        return self._file.with_suffix(".parts")

    @cached_property
    def _key(self) -> str:
        settings, project = self.request.settings, self.project
        top_file = files.signature(project.root / kind_named(project.kind).files)
        return files.digest(
            CHOICE_VERSION, project, settings.kind, settings.defines, settings.preset, self.profile.defines, top_file
        )


def _compiles(opened: OpenedBuild) -> bool:
    opened.system.build()
    return True


def _is_configurable(opened: OpenedBuild) -> bool:
    opened.system.configure()
    return True


def _has_tests(opened: OpenedBuild) -> bool:
    opened.system.configure()
    return opened.system.has_tests()


def _has_unregistered_tests(opened: OpenedBuild) -> bool:
    _has_tests(opened)  # which builds a Make project, as only that shows its programs
    project, tree = opened.workspace.project, opened.workspace.tree
    folder = opened.workspace.source_copy().root if project.is_built_in_a_copy else tree.native
    return unregistered.guess_command(project, tree, folder) is not None


def _likeliest(switches: list[Switch]) -> list[Switch]:
    ordinary = [switch for switch in switches if not _SPECIAL_TESTS.search(switch[0])]
    plain = [switch for switch in ordinary if _PLAIN_SWITCH.fullmatch(switch[0])]
    chosen = plain or ordinary
    return chosen if len(chosen) <= MOST_TRIALS else []
